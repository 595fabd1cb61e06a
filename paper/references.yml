anderson2016:
  type: article
  title: "SPICE: Semantic propositional image caption evaluation"
  author:
    - Anderson, Peter
    - Fernando, Basura
    - Johnson, Mark
    - Gould, Stephen
  date: 2016
  parent:
    type: proceedings
    title: "European Conference on Computer Vision"

berger1982:
  type: article
  title: "Multiparameter hypothesis testing and acceptance sampling"
  author:
    - Berger, Roger L.
  date: 1982
  parent:
    type: periodical
    title: "Technometrics"
    volume: 24
    issue: 4

bradley1952:
  type: article
  title: "Rank analysis of incomplete block designs: I. The method of paired comparisons"
  author:
    - Bradley, Ralph Allan
    - Terry, Milton E.
  date: 1952
  parent:
    type: periodical
    title: "Biometrika"
    volume: 39
    issue: 3/4

chen2015:
  type: article
  title: "Microsoft COCO Captions: Data collection and evaluation server"
  author:
    - Chen, Xinlei
    - Fang, Hao
    - Lin, Tsung-Yi
    - Vedantam, Ramakrishna
    - Gupta, Saurabh
    - Dollár, Piotr
    - Zitnick, C. Lawrence
  date: 2015
  url: https://arxiv.org/abs/1504.00325
  parent:
    type: periodical
    title: "{arXiv:1504.00325}"

chen2024:
  type: article
  title: "MLLM-as-a-Judge: Assessing multimodal LLM-as-a-Judge with vision-language benchmark"
  author:
    - Chen, Dongping
    - Chen, Ruoxi
    - Zhang, Shilin
    - Liu, Yinuo
    - Wang, Yaochen
    - Zhou, Huichi
    - Zhang, Qihui
    - Zhou, Pan
    - Wan, Yao
    - Sun, Lichao
  date: 2024
  url: https://arxiv.org/abs/2402.04788
  parent:
    type: periodical
    title: "{arXiv:2402.04788}"

cheng2025:
  type: article
  title: "CapArena: Benchmarking and analyzing detailed image captioning in the LLM era"
  author:
    - Cheng, Kanzhi
    - Song, Wenpo
    - Fan, Jiaxin
    - Ma, Zheng
    - Sun, Qiushi
    - Xu, Fangzhi
    - Yan, Chenyang
    - Chen, Nuo
    - Zhang, Jianbing
    - Chen, Jiajun
  date: 2025
  url: https://arxiv.org/abs/2503.12329
  parent:
    type: proceedings
    title: "Findings of the Association for Computational Linguistics: ACL 2025"

denkowski2014:
  type: article
  title: "Meteor Universal: Language specific translation evaluation for any target language"
  author:
    - Denkowski, Michael
    - Lavie, Alon
  date: 2014
  parent:
    type: proceedings
    title: "Ninth Workshop on Statistical Machine Translation"

deutsch2023:
  type: article
  title: "Ties matter: Meta-evaluating modern metrics with pairwise accuracy and tie calibration"
  author:
    - Deutsch, Daniel
    - Foster, George
    - Freitag, Markus
  date: 2023
  url: https://arxiv.org/abs/2305.14324
  parent:
    type: proceedings
    title: "Conference on Empirical Methods in Natural Language Processing"

dong2024:
  type: article
  title: "Benchmarking and improving detail image caption"
  author:
    - Dong, Hongyuan
    - Li, Jiawen
    - Wu, Bohong
    - Wang, Jiacong
    - Zhang, Yuan
    - Guo, Haoyuan
  date: 2024
  url: https://arxiv.org/abs/2405.19092
  parent:
    type: periodical
    title: "{arXiv:2405.19092}"

dubois2024:
  type: article
  title: "Length-controlled AlpacaEval: A simple way to debias automatic evaluators"
  author:
    - Dubois, Yann
    - Galambosi, Balázs
    - Liang, Percy
    - Hashimoto, Tatsunori B.
  date: 2024
  url: https://arxiv.org/abs/2404.04475
  parent:
    type: periodical
    title: "{arXiv:2404.04475}"

garg2024:
  type: article
  title: "ImageInWords: Unlocking hyper-detailed image descriptions"
  author:
    - Garg, Roopal
    - Burns, Andrea
    - Karagol Ayan, Burcu
    - Bitton, Yonatan
    - Montgomery, Ceslee
    - Onoe, Yasumasa
    - Bunner, Andrew
    - Krishna, Ranjay
    - Baldridge, Jason
    - Soricut, Radu
  date: 2024
  url: https://arxiv.org/abs/2405.02793
  parent:
    type: periodical
    title: "{arXiv:2405.02793}"

hessel2021:
  type: article
  title: "CLIPScore: A reference-free evaluation metric for image captioning"
  author:
    - Hessel, Jack
    - Holtzman, Ari
    - Forbes, Maxwell
    - Le Bras, Ronan
    - Choi, Yejin
  date: 2021
  url: https://arxiv.org/abs/2104.08718
  parent:
    type: proceedings
    title: "Conference on Empirical Methods in Natural Language Processing"

hodosh2013:
  type: article
  title: "Framing image description as a ranking task: Data, models and evaluation metrics"
  author:
    - Hodosh, Micah
    - Young, Peter
    - Hockenmaier, Julia
  date: 2013
  parent:
    type: periodical
    title: "Journal of Artificial Intelligence Research"
    volume: 47

holm1979:
  type: article
  title: "A simple sequentially rejective multiple test procedure"
  author:
    - Holm, Sture
  date: 1979
  url: https://www.jstor.org/stable/4615733
  parent:
    type: periodical
    title: "Scandinavian Journal of Statistics"
    volume: 6
    issue: 2

hsieh2023:
  type: article
  title: "SugarCrepe: Fixing hackable benchmarks for vision-language compositionality"
  author:
    - Hsieh, Cheng-Yu
    - Zhang, Jieyu
    - Ma, Zixian
    - Kembhavi, Aniruddha
    - Krishna, Ranjay
  date: 2023
  url: https://github.com/RAIVNLab/sugar-crepe
  parent:
    type: proceedings
    title: "Neural Information Processing Systems, Datasets and Benchmarks"

huang2024:
  type: article
  title: "OPERA: Alleviating hallucination in multi-modal large language models via over-trust penalty and retrospection-allocation"
  author:
    - Huang, Qidong
    - Dong, Xiaoyi
    - Zhang, Pan
    - Wang, Bin
    - He, Conghui
    - Wang, Jiaqi
    - Lin, Dahua
    - Zhang, Weiming
    - Yu, Nenghai
  date: 2024
  url: https://arxiv.org/abs/2311.17911
  parent:
    type: proceedings
    title: "Conference on Computer Vision and Pattern Recognition"

jing2024:
  type: article
  title: "FaithScore: Fine-grained evaluations of hallucinations in large vision-language models"
  author:
    - Jing, Liqiang
    - Li, Ruosen
    - Chen, Yunmo
    - Du, Xinya
  date: 2024
  url: https://arxiv.org/abs/2311.01477
  parent:
    type: proceedings
    title: "Findings of the Association for Computational Linguistics: EMNLP 2024"

kasai2022:
  type: article
  title: "Transparent human evaluation for image captioning"
  author:
    - Kasai, Jungo
    - Sakaguchi, Keisuke
    - Dunagan, Lavinia
    - Morrison, Jacob
    - Le Bras, Ronan
    - Choi, Yejin
    - Smith, Noah A.
  date: 2022
  url: https://arxiv.org/abs/2111.08940
  parent:
    type: proceedings
    title: "Conference of the North American Chapter of the Association for Computational Linguistics"

kim2025:
  type: article
  title: "EXPERT: An explainable image captioning evaluation metric with structured explanations"
  author:
    - Kim, Hyunjong
    - Kim, Sangyeop
    - Jeong, Jongheon
    - Cho, Yeongjae
    - Cho, Sungzoon
  date: 2025
  url: https://arxiv.org/abs/2506.24016
  parent:
    type: periodical
    title: "{arXiv:2506.24016}"

kumar2026:
  type: article
  title: "VLM judges can rank but cannot score: Task-dependent uncertainty in multimodal evaluation"
  author:
    - Kumar, Divake
    - Tayebati, Sina
    - Naik, Devashri
    - Krishnan, Ranganath
    - Trivedi, Amit Ranjan
  date: 2026
  url: https://arxiv.org/abs/2604.25235
  parent:
    type: periodical
    title: "{arXiv:2604.25235}"

lee2024:
  type: article
  title: "FLEUR: An explainable reference-free evaluation metric for image captioning using a large multimodal model"
  author:
    - Lee, Yebin
    - Park, Imseong
    - Kang, Myungjoo
  date: 2024
  url: https://aclanthology.org/2024.acl-long.205
  parent:
    type: proceedings
    title: "Annual Meeting of the Association for Computational Linguistics"

liang1986:
  type: article
  title: "Longitudinal data analysis using generalized linear models"
  author:
    - Liang, Kung-Yee
    - Zeger, Scott L.
  date: 1986
  parent:
    type: periodical
    title: "Biometrika"
    volume: 73
    issue: 1

lin2004:
  type: article
  title: "ROUGE: A package for automatic evaluation of summaries"
  author:
    - Lin, Chin-Yew
  date: 2004
  url: https://aclanthology.org/W04-1013
  parent:
    type: proceedings
    title: "Text Summarization Branches Out"

liu2023:
  type: article
  title: "Models see hallucinations: Evaluating the factuality in video captioning"
  author:
    - Liu, Hui
    - Wan, Xiaojun
  date: 2023
  parent:
    type: proceedings
    title: "Conference on Empirical Methods in Natural Language Processing"

mathur2020:
  type: article
  title: "Tangled up in BLEU: Reevaluating the evaluation of automatic machine translation evaluation metrics"
  author:
    - Mathur, Nitika
    - Baldwin, Timothy
    - Cohn, Trevor
  date: 2020
  url: https://arxiv.org/abs/2006.06264
  parent:
    type: proceedings
    title: "Annual Meeting of the Association for Computational Linguistics"

matsuda2024:
  type: article
  title: "DENEB: A hallucination-robust automatic evaluation metric for image captioning"
  author:
    - Matsuda, Kazuki
    - Wada, Yuiga
    - Sugiura, Komei
  date: 2024
  url: https://arxiv.org/abs/2409.19255
  parent:
    type: periodical
    title: "{arXiv:2409.19255}"

papineni2002:
  type: article
  title: "BLEU: A method for automatic evaluation of machine translation"
  author:
    - Papineni, Kishore
    - Roukos, Salim
    - Ward, Todd
    - Zhu, Wei-Jing
  date: 2002
  url: https://aclanthology.org/P02-1040
  parent:
    type: proceedings
    title: "Annual Meeting of the Association for Computational Linguistics"

petryk2024:
  type: article
  title: "ALOHa: A new measure for hallucination in captioning models"
  author:
    - Petryk, Suzanne
    - Chan, David M.
    - Kachinthaya, Anish
    - Zou, Haodi
    - Canny, John
    - Gonzalez, Joseph E.
    - Darrell, Trevor
  date: 2024
  url: https://arxiv.org/abs/2404.02904
  parent:
    type: proceedings
    title: "Conference of the North American Chapter of the Association for Computational Linguistics"

reimers2019:
  type: article
  title: "Sentence-BERT: Sentence embeddings using Siamese BERT-networks"
  author:
    - Reimers, Nils
    - Gurevych, Iryna
  date: 2019
  url: https://arxiv.org/abs/1908.10084
  parent:
    type: proceedings
    title: "Conference on Empirical Methods in Natural Language Processing"

rohrbach2018:
  type: article
  title: "Object hallucination in image captioning"
  author:
    - Rohrbach, Anna
    - Hendricks, Lisa Anne
    - Burns, Kaylee
    - Darrell, Trevor
    - Saenko, Kate
  date: 2018
  url: https://arxiv.org/abs/1809.02156
  parent:
    type: proceedings
    title: "Conference on Empirical Methods in Natural Language Processing"

rubin1981:
  type: article
  title: "The Bayesian bootstrap"
  author:
    - Rubin, Donald B.
  date: 1981
  parent:
    type: periodical
    title: "The Annals of Statistics"
    volume: 9
    issue: 1

ustalov2023:
  type: report
  title: "Large Language Model Feedback Analysis and Optimization (LLMFAO)"
  author:
    - Ustalov, Dmitry
  date: 2023
  url: https://github.com/dustalov/llmfao

vedantam2015:
  type: article
  title: "CIDEr: Consensus-based image description evaluation"
  author:
    - Vedantam, Ramakrishna
    - Zitnick, C. Lawrence
    - Parikh, Devi
  date: 2015
  parent:
    type: proceedings
    title: "Conference on Computer Vision and Pattern Recognition"
