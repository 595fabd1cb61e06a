// Type no result here. `claim` ties a sentence to a claim's status and passes it the numbers.
#import "support.typ": *
#import "appendix.typ": appendix

#show: layout-paper.with(
  "Caption Metrics Can Agree with People and Misrank Models",
  ("The capaudit maintainers",),
  columns: 2,
)
#set math.equation(numbering: "(1)")
#let prose(key) = cite(key, form: "prose")
#let has-caparena = has("caparena/bias")
#let has-facts = checked("f05-facts-hat")
#let main-studies = ("mllm-judge", "factvc", "thumb").filter(built)
#let (gemini, critic, phi) = ("gemini-2.5-flash", "llava-critic", "phi-4").map(j => j + "-imported")
#let format-count(key) = if number(key) == "0" [none] else { number(key) }

#heading(numbering: none)[Abstract]

Caption metrics are validated by how often they agree with human judgments of single captions, and are then
used to rank models. Agreement per caption does not establish a correct ranking. We audit the ranking
with each model's bias in win rate, a test for reversed pairs of models, and a test that separates
a metric's favouritism from its noise.
#claim("r06-less-biased", "supported", marked: false, e => [
  On long answers about images, a word count agrees with #number("r05-by-caption.mllm-judge-length")%
  of human votes and Phi-4, the weakest of three vision judges, with #number("r06-agrees-phi.mllm-judge-" + phi)%, yet
  the word count misses the models' win rates by #e("length") points and the judge by #e(phi).])
#claim("f07-inversion", "supported", marked: false, e => [
  On short captions, sentence embeddings agree with human votes more often than the word count, and yet
  are more biased.])
#claim("f07-classic", "supported", marked: false, e => [
  There BLEU-4, ROUGE-L, METEOR and CIDEr-D all significantly prefer a model's captions to the human
  captions that annotators significantly prefer.])
#claim("f02-human-thumb", "supported", marked: false, e => [
  Symmetric noise does not explain their penalty on the human captions.])
#claim("f06-one-model", "supported", marked: false, e => [
  These failures on short captions depend on the human captions being among the systems compared.])
These studies have four to six models, so they show that such failures occur, and not how often.
One command rebuilds this paper from public data.

#build-notice(expected: ("caparena",))

= Introduction

A caption metric is usually validated per caption: by its correlation with human ratings, or by how
often it picks the caption that annotators prefer. It is used per model, to decide which captioner is
better. Random errors cancel over a test set, but errors that depend on the model do not. Two
metrics with equal agreement can therefore rank models differently.

CapArena @cheng2025 showed this on detailed captions: length and METEOR agreed with many human
votes, and ranked models worse than a vision-language judge. Its evidence is a heatmap of _bias_,
each model's win rate under a metric minus its win rate under human votes. That heatmap is ambiguous. A
metric that tosses a coin gives every model a win rate of one half, so it underrates strong models
and overrates weak ones although it cannot tell them apart. A noisy metric that treats all models
alike still finds the better model, given enough images. A metric with a favourite may never.

We define two tests that resolve this (@method). A _rank reversal_ is a pair of models that human votes
and the metric both order significantly, in opposite directions. _Favouritism_ is a residual:
a model's strength under the metric, minus the strength that an equally noisy metric without
favourites would give it. It can exceed the bias, or have the opposite sign. We apply both to metrics and judges on three
main studies (@results), and report which of CapArena's claims replicate there. A raised mark such
as #badge("r06-less-biased") names the rule behind a sentence; `capaudit claims r06` prints that
rule, its numbers, the functions that computed them and the hashes of their inputs.

= Related work

BLEU @papineni2002, ROUGE-L @lin2004, METEOR @denkowski2014 and CIDEr-D @vedantam2015 match words
and phrases with references; we call these four the _classic_ metrics. SPICE @anderson2016 and
CAPTURE @dong2024 match scene graphs. CLIPScore @hessel2021 compares the caption with the image,
and FLEUR @lee2024 and EXPERT @kim2025 ask a vision-language model.

#prose(<kasai2022>) found that annotators rate human captions above machine captions while most metrics
do the opposite, and #prose(<rohrbach2018>) that the models with the best scores do not always
hallucinate least. In translation, one outlying system can decide a metric's correlation with human judgments
@mathur2020, and so can the handling of ties @deutsch2023. #prose(<dubois2024>) remove a judge's
known bias, that for length, by regression. Our tests need no hypothesis about the cause.

= Method <method>

== Estimands

A _battle_ $k$ compares the texts of models $a_k$ and $b_k$ for one input. Its human outcome
$h_k$ is 1 if $a_k$ wins, 0 if it loses and ½ for a tie. A _rater_, which is a metric or a judge,
gives an outcome $r_k$ on the same scale, by the higher score. Battles that share an image, a video
or a prompt form a _cluster_.
#if main-studies != () { describe-protocol(main-studies.first()) }

Per battle, _agreement_ is $Pr(r_k = h_k)$. The _chance baseline_ is the better of two rules: always call a
tie, or toss a coin unless the two texts are identical. We also report agreement in four _tiers_, which split the pairs of models
evenly by their gap in the human ranking, widest first.

Per model, let $W_m (r)$ be the mean share of its battles that model $m$ wins under $r$, with a tie
as half. $W_m (h)$ is its _golden win rate_. Over $M$ models, the bias and the mean absolute bias are
$ B_m = W_m (r) - W_m (h), quad overline(B) = 1 / M sum_m abs(B_m). $
We also report Spearman's and Kendall's correlation between the rankings under $r$ and under $h$.
Each rater is estimated on the battles that it covers. One rater _leads_ another if a paired
$t$ test with the bootstrap standard error, on the battles that both cover, rejects at 5%, after correction over pairs of raters @holm1979. That
test needs #number("method.min-clusters") clusters.

== Rank reversals

Both tests use least-squares _strengths_ $theta^r$, which sum to zero:
$ r_k - 1 / 2 = theta^r_(a_k) - theta^r_(b_k) + e^r_k. $ <strengths>
The _lead_ $theta^r_i - theta^r_j$ is thus the fitted win rate of $i$ against $j$, minus one half. It
is not the difference $W_i - W_j$, which compares win rates against all opponents.
The human strengths $theta^h$ and residuals $e^h$ are defined alike. Let $d_k$ be the vector with 1
for $a_k$ and −1 for $b_k$. The cluster-robust covariance @liang1986 of the strengths is
$G^+ (sum_c u_c u_c^top) G^+$, with
$ G = sum_k d_k d_k^top, quad u_c = sum_(k in c) d_k e_k, $ <sandwich>
where $c$ is a cluster and $G^+$ the pseudoinverse. For models $i$ and $j$, the null hypothesis is that
the two orders do not conflict:
$ H_0: (theta^h_i - theta^h_j) (theta^r_i - theta^r_j) >= 0. $
If the estimated differences have opposite signs, and each sign also holds in the pair's own
battles, $p$ is the larger of their two-sided $t$-test
$p$-values; otherwise it is 1. A model's _effective number of clusters_ is the square of its number of
battles, divided by the sum of the squares of its numbers of battles per cluster. With $n$ the
smaller of the two models' effective numbers, each test has $n - 1$ degrees of freedom and its variance is multiplied by
$n slash (n - 1)$. We apply Holm's correction over the pairs of models that met. This
intersection-union test @berger1982 needs no model of the rater's noise. A true reversal persists
however many images are scored.

== Favouritism

A rater is _blind_ to models if its score is an increasing function of the text's quality plus
noise that is symmetric about zero. The scale of that noise may differ between models. A blind
rater attenuates human preferences, so to first order its strengths lie on a line:
$ theta^r_m = alpha + beta theta^h_m + delta_m, quad beta >= 0. $ <line>
The null hypothesis for model $m$ is $delta_m = 0$, given that it holds for most models. We estimate
$delta_m$ as the residual of $m$ from the line through the other models, with the slope corrected
for the sampling error of $theta^h$. Its standard error is at least
#number("method.equivalence-margin"), which acts as an equivalence margin.

One slope is not enough, since a blind rater that is noisier on one model attenuates that model's
battles more. This shows _within_ the battles of a pair, where a constant bonus has no effect. So
we fit one attenuation term per model,
$ e^r_k = (lambda_(a_k) + lambda_(b_k)) e^h_k + epsilon_k, $ <attenuation>
and let $overline(lambda)$ be the slope of $e^r$ on $e^h$ over all battles. Refitting @strengths to
the margins #box[$(theta^h_(a_k) - theta^h_(b_k)) (lambda_(a_k) + lambda_(b_k)) slash overline(lambda)$]
gives the strengths that this unequal noise alone would produce. They replace $theta^h$ in a second
line. If the residuals of $m$ from the two lines have the same
sign and two-sided $p$-values $p_1$ and $p_2$, then
$ p = max(p_1, M p_2), $ <combined>
and otherwise $p = 1$. Both lines must thus reject, the second after Bonferroni's correction over
models. A model with $p < 0.05$ is _flagged_ as favoured or disfavoured, and its
_favouritism_ is the mean of the two residuals. A rater whose outcomes do not correlate with the
human outcomes has no line, and is not tested. @details gives every step and constant.

= Data

#let data = (
  ("caparena", [CapArena @cheng2025], [Detailed captions; pairwise votes]),
  ("mllm-judge", [MLLM-as-a-Judge @chen2024], [Long answers to questions about images, not captions; rated for quality]),
  ("factvc", [FactVC @liu2023], [Paragraphs about videos, not images; rated for factuality]),
  ("thumb", [THumB @kasai2022], [One-sentence captions, one of them human; rated by a rubric]),
  ("pascal50s", [PASCAL-50S @vedantam2015], [One-sentence captions, with three human sources; pairwise votes]),
  ("llmfao", [LLMFAO @ustalov2023], [Language models' answers to text prompts; pairwise votes]),
).filter(study => built(study.first()))
#if data != () {
  let get-count(name, kind) = numbers.at(name + "." + kind, default: "–")
  let format-row((name, title, texts)) = (
    (title, texts) + ("models", "captions", "votes").map(kind => get-count(name, kind))
  )
  float(side: bottom)[#figure(
    text(size: 8pt, ruled(
      ([Study], [What annotators judged], [Models], [Texts], [Votes]), keys: 2, data.map(format-row),
    )),
    caption: [*The studies that record each text's model.* Counts are before any exclusion.],
  )#tag("studies")]
}

We use public human judgments only#see("studies"). In the three _main studies_, MLLM-as-a-Judge, FactVC
and THumB, annotators rated single texts; every two texts for one input form a battle, and the higher
rating gives its _vote_. PASCAL-50S and LLMFAO serve as checks.
_Length_ is a word count; where the opposite direction agrees better, we also show _Shorter wins_.
MLLM-as-a-Judge has no references, so its raters are Length and three vision
judges, whose scores from 1 to 5 we import from #prose(<kumar2026>). LLMFAO comes with verdicts of
GPT-4 and GPT-3.

Our classic metrics reproduce the COCO toolkit. Our SPICE uses another parser than the original.
_Embedding_ matches the sentences of a text and of its references by their cosine under MiniLM
@reimers2019. #if has-facts [_Facts_ and the _ensemble_ are ours (@facts).]
 A dagger (†) marks a metric that may
have been trained or tuned on the study's data; MiniLM was trained on COCO's captions.

= Results <results>

#float(sheet("general/overview", grouped: true))

== Judges against length

#claim("r05-by-caption", "supported", e => [
  On MLLM-as-a-Judge, Length agrees with #e("mllm-judge-length")% of the votes, against
  #e("mllm-judge-chance")% by chance#see("general/overview").])
#claim("r06-agrees-phi", "inconclusive", e => [
  On the battles that both cover, the judge Phi-4 differs from it by #e("mllm-judge-" + phi + "-length.full") points, which is not
  significant.])
#claim("r06-agrees-gemini", "supported", e => claim("r06-agrees-critic", "supported", marked: false, f => [
  Gemini 2.5 Flash leads Length by #e("mllm-judge-" + gemini + "-length") points and LLaVA-Critic
  by #f("mllm-judge-" + critic + "-length"), also on shared battles, so these leads differ slightly from the
  differences between the table's rows.]))
#claim("r06-less-biased", "supported", e => [
  Per model, all three judges are far less biased than Length. The mean absolute bias is #e(gemini)
  points for Gemini, #e(critic) for LLaVA-Critic and #e(phi + ".full") for Phi-4; that of Length is #e("length.full").])
#claim("r05-by-model", "supported", e => [
  Phi-4 orders the four models with a Spearman correlation of #e("spearman-" + phi), and Length
  with #e("spearman-length").])

#claim("f07-inversion", "supported", e => [
  Higher agreement can even go with larger bias. On THumB, Embedding agrees with
  #e("thumb-embedding")% of the votes and Length with #e("thumb-length")%, but their mean absolute
  biases are #e("bias-embedding") and #e("bias-length") points, and their Spearman correlations
  #e("spearman-embedding") and #e("spearman-length"). The differences in agreement and in bias are both
  significant. Bias thus belongs to a rater and a set of models together: Length is the most biased
  rater on MLLM-as-a-Judge, and less biased than Embedding on THumB.])

== Rank reversals

#float(sheet("general/overview_reversals", grouped: true), side: bottom)

#claim("f07-length", "supported", e => [
  On MLLM-as-a-Judge, annotators prefer CogVLM to LLaVA by a lead of #e("human.full") points, and
  Length prefers LLaVA by #e("length.full")#see("general/overview_reversals").])
#claim("f07-judges", "supported", e => [No judge reverses a pair.])
#claim("f07-factvc", "supported", e => [
  On FactVC, annotators prefer PDVC_gt to MART by #e("human.full") points, and ROUGE-L prefers MART by
  #e("rouge-l.full").])

#claim("f07-classic", "supported", e => [
  On THumB, annotators prefer the human captions to those of VinVL-large by #e("human.full") points. All
  four classic metrics significantly prefer VinVL-large, CIDEr-D by #e("cider.full").])
#claim("f07-ours", "supported", e => [So does our ensemble, by #e("ensemble.full").])

== Favouritism against noise

#float(plot("general/overview_bias"))
#float(plot("thumb/worked", says: [
  Only the first line is drawn, fitted to all models that are not flagged. A model's favouritism is
  the mean of its residuals from both lines, each fitted without it, so it differs from the distance
  seen here, most of all for Human under Length.]))

#claim("f01-worked", "supported", e => [
  Most bias is not shown to be favouritism#see("general/overview_bias"). On THumB, CIDEr-D
  overrates the weakest model, Up-Down, by #e("bias.full") points, but its favouritism is
  #e("beyond-cider.full"). Noise raises the win rate of any weak model, and underrating one model
  raises the win rates of all the others.])
#claim("f02-human-thumb", "supported", e => [
  The human captions do lie off the line#see("thumb/worked"). CIDEr-D's bias on them is
  #e("bias-cider") points and its favouritism #e("beyond-cider.full"), and the test flags them for
  all four classic metrics. Symmetric noise therefore does not explain the finding of
  #prose(<kasai2022>).])
#claim("f02-human-pascal", "inconclusive", e => [
  It does not recur on PASCAL-50S @vedantam2015, whose models are older and whose voters judged
  similarity to a reference: there CIDEr-D's favouritism is #e("beyond-cider.full").])
#claim("f02-factvc", "supported", e => [
  Favouritism also occurs among machines. On FactVC, Embedding favours VLTinT by
  #e("beyond-embedding.full") points and SPICE by #e("beyond-spice.full").])

#claim("r05-favouritism", "not tested", e => [
  The test does not apply to every rater. It needs a significant correlation with the human outcomes, either within pairs of models or
  between the models' strengths, and agreement above chance implies neither. On MLLM-as-a-Judge,
  Length has the largest bias but neither correlation, so of our two tests only the reversal test
  detects its failure.])
#claim("r05-favouritism-factvc", "not tested", e => [
  For the same reason, Length and METEOR are not tested on FactVC.])

== Error rates of the tests

#claim("f08-permutation", "supported", e => [
  To check both tests on real noise, we permute the residuals of a rater's scores among the models
  within each cluster, which makes it blind#see("general/overview_null"). The favouritism test then
  flags a model in #e("mllm-judge-false_favouritism")% of runs on MLLM-as-a-Judge,
  #e("factvc-false_favouritism")% on FactVC and #e("thumb-false_favouritism")% on THumB. It finds a
  planted bonus of #number("method.bonus") points in #e("mllm-judge-power")%, #e("factvc-power")%
  and #e("thumb-power")% of runs respectively, so a model that is not flagged may still be favoured.
  The reversal test falsely reverses a pair in #e("mllm-judge-false_reversal")%,
  #e("factvc-false_reversal")% and #e("thumb-false_reversal")%.])

#sheet("general/overview_null")

#claim("f01-false-alarms", "supported", e => [
  In simulated arenas with unequal or saturating noise, the favouritism test falsely flags a model in #e("mean")% of
  runs, and in #e("worst")% in the worst scenario#see("general/calibration").])
#claim("f01-power", auto, e => [
  From scores, its power there is #e("found")% with fourteen models, but
  #number("f01-power-five.found")% with five and #number("f01-power-images.found")% when many
  battles share an image. From verdicts alone, it is #number("f01-power-judge.found")%,
  #number("f01-power-judge-five.found")% and #number("f01-power-judge-images.found")%.])
#claim("f01-power-five", "contradicted", e => [
  With as few models as our studies have, it thus misses our target of 85% power.])

== Paragraphs

#float(plot("general/raised"))

#claim("r04-bleu-battles", auto, e => [
  On FactVC's paragraphs, BLEU-4 agrees with #e("factvc-bleu4")% of the votes and CIDEr-D with
  #number("r04-cider-battles.factvc-cider")%, against #e("factvc-chance")% by chance. Their leads
  over chance are #e("lead.full") and #number("r04-cider-battles.lead.full") points.])
#claim("f03-invention", "supported", e => [
  Controlled changes show what such metrics respond to. We changed real paragraphs from OPERA
  @huang2024, whose references are COCO's short captions, and from ImageInWords @garg2024, whose
  references are long. Each false change is compared with a true one of equal length#see("general/opera_sizes").
  We scale each metric so that replacing the whole paragraph with another image's changes it by
  −100. On OPERA, an invented object then changes METEOR by #e("opera-invented object-meteor.full"),
  which is not significant.])
#claim("f03-added-length", "supported", e => [
  Added length does change it. Against ImageInWords' long references, a sentence about another
  image raises METEOR in #e("imageinwords-unrelated sentence-meteor")% of #e("count")
  paragraphs#see("general/raised").])
#claim("f03-repetition", "inconclusive", e => [
  A repeated sentence raises it in #e("imageinwords-repetition-meteor")%, so repetition is not shown
  to add to the effect of length.])
#claim("f03-brevity", "supported", e => [
  Against OPERA's short references the sign changes: METEOR prefers the system that writes less in
  #e("meteor")% of #e("pairs") pairs of systems.])
Length differs systematically between models, so errors that follow length need not cancel over a test set.

== What few models can show

#float(sheet("general/overview_scores", grouped: true, split: true))

A rank correlation over four to six models takes few values, and one model can decide it, as the
mean scores show#see("general/overview_scores").
#claim("f06-one-model", "supported", e => [
  On THumB, CIDEr-D's Spearman correlation is #e("all"), and #e("without") without the human
  captions, so the failures on that study rest on one system.])
The intervals in our tables hold these models fixed, and say nothing of others.
#claim("f06-many-models", "supported", e => [
  LLMFAO has #number("llmfao.models") models but only #e("prompts") prompts, too few clusters for
  any test. Descriptively, GPT-4 agrees with #e("llmfao-gpt-4-imported")% of its votes against
  #e("llmfao-chance")% by chance, and yet ranks the models with a correlation of
  #e("spearman-gpt-4-imported").])
#claim("c09-auto", "supported", e => [
  Even CapArena's models are few: from its published leaderboard, its automatic benchmark has a
  correlation of #e("spearman.full") when models are resampled.])

#claim("f06-tiers", "supported", e => [
  Agreement by tier must be compared with each tier's chance baseline#see("general/overview_tiers"). On THumB, CIDEr-D's agreement rises from
  #e("cider-1")% in tier 1 to #e("cider-4")% in tier 4, while chance rises from #e("chance-1")% to
  #e("chance-4")%, because annotators call more ties between close models.])

== CapArena's claims on other data

#let replications = (
  ([Classic metrics fail on long texts], (
    "r04-bleu", "r04-cider", "r04-bleu-battles", "r04-cider-battles",
  )),
  ([Length and METEOR do well per caption, and worse per model], (
    "r05-by-caption", "r05-matches-judge", "r05-by-caption-factvc", "r05-by-model",
    "r05-favouritism", "r05-favouritism-factvc",
  )),
  ([A judge agrees best, and is less biased], (
    "r06-agrees-gemini", "r06-agrees-critic", "r06-agrees-phi", "r06-less-biased",
  )),
  ([Agreement falls from tier 1 to tier 4], ("r08-tiers", "r08-tiers-factvc")),
)
#let format-replication((original, ids)) = (
  table.hline(stroke: 0.3pt + luma(150)),
  table.cell(colspan: 2, align: left, strong(emph(original))),
  ids.map(id => (get-claim(id).claim, status(id))),
)
#let replication-table = [#figure(
  text(size: 8pt, {
    set par(justify: false)
    ruled(([Claim], [Status]), replications.map(format-replication), columns: (1fr, auto))
  }),
  caption: [*CapArena's claims, replicated on other data.* A claim is supported or contradicted
    only if its whole interval is on one side of its threshold. To fail is a Spearman correlation
    under 0.7, or a lead over chance under 5 points. To match is to trail by at most 3 points. To do
    well is to lead chance. A claim about several raters is contradicted if it is for any one. “Not
    tested” means that the raters do not meet the favouritism test's conditions.],
)#tag("replications")]
#float(sheet("general/overview_tiers", grouped: true), replication-table, widths: (3fr, 2fr))

We fixed a rule and a margin for each replication before running it#see("replications"), though
after a first look at agreement and bias on MLLM-as-a-Judge and FactVC. These are other texts and other judges than
CapArena's, so a failure here does not refute its result.
#claim("r06-less-biased", "supported", marked: false, e => claim("r05-by-model", "supported", marked: false, e => [
  CapArena's central claim replicates on MLLM-as-a-Judge: Length does well per battle and badly per model,
  and the judges are less biased.]))
#claim("r05-by-caption-factvc", "contradicted", marked: false, e => [
  That Length does well per battle does not carry over to FactVC, where annotators rated factuality:
  against BLEU-4, its agreement differs by #e("factvc-length-bleu4.full") points, and METEOR's by
  #e("factvc-meteor-bleu4.full").])
#if get-claim("r04-cider-battles").status == "supported" [
  CIDEr-D fails there per battle, with a lead over chance of #number("r04-cider-battles.lead.full")
  points against a margin of 5.
  #if get-claim("r04-cider-battles").evidence.find(item => item.key == "lead").high > 0.045 [
    Before rounding, that interval ends just under the margin, so the result is borderline.]]
#claim("r08-tiers", "inconclusive", marked: false, e => [
  That the agreement of every judge falls from the first tier to the last is inconclusive.])

#if not has-caparena [
  CapArena's votes and captions were not available to us, so its table of metrics is only
  quoted#see("general/table_2").]
These data cannot test its claims that CLIPScore fails, that a reference improves a judge, or that
judges stay below the agreement between annotators.

#if has-caparena [
  == CapArena's own votes

  #float(sheet("caparena/headline"))
  #float(plot("caparena/bias"))
  We analyse this study#see("caparena/headline", "caparena/bias") under the protocol
  #raw(studies.caparena.protocol.protocol). #describe-protocol("caparena")
  #if checked("c06-judge-best") [
    Its authors report a mean absolute bias of #number("c06-judge-best.printed-judge") points for
    their judge, and we obtain #number("c06-judge-best.bias-judge.full")#see("general/table_2"). That
    the judge is less biased than METEOR is #status("c06-judge-best"), that it agrees with more votes
    than METEOR and Length is #status("c06-judge-agrees"), and that those two are biased beyond their
    noise is #status("c05-favouritism").
  ] else [The votes lack its models or its judges, so its claims about metrics are not checked.]
]

#if has-facts [
  == A metric that checks statements <facts>

  Facts splits a text into short statements and estimates, with two small networks and a calibrator, the risk that the
  references do not support each word. It is the harmonic mean of the resulting precision and of the
  recall of the references. The ensemble weights that precision by #number("method.weight-precision"),
  that recall by #number("method.weight-recall") and an embedding recall by
  #number("method.weight-meaning").

  #if checked("f05-ensemble", "f05-ensemble-embedding") [
    Per caption, the ensemble leads all four classic metrics on #format-count("f05-ensemble.ahead") of
    the #number("f05-ensemble.studies") studies of judged captions other than THumB and
    FactVC#see("general/across"). These counts take one aspect per study, hallucination for
    ImageInWords and facts for FaithScore, and even these studies are not fully held out (see below).
    The ensemble significantly leads Embedding on #format-count("f05-ensemble-embedding.ahead") and trails it on
    #format-count("f05-ensemble-embedding.behind").#badge("f05-ensemble")]
  #claim("f05-ensemble-specificity", "supported", e => [
    It does not track ImageInWords' ratings of specificity: its Spearman correlation (×100) is
    #e("imageinwords-specificity-ensemble.full"), against #e("imageinwords-specificity-cider") for
    CIDEr-D. Its correlation with the summary ratings is #e("imageinwords-summary-ensemble.full").])
  #claim("f05-ensemble-expert", auto, e => [
    On Flickr8k-Expert its Kendall correlation (×100) is #e("flickr8k-expert-ensemble.full")\;
    #prose(<kim2025>) report #e("expert") for EXPERT, which sees the image.])
  #claim("f05-facts-hat", "inconclusive", e => claim("f05-facts-imageinwords", "inconclusive", marked: false, e => [
    Facts alone is not shown to detect the hallucinations of HAT or ImageInWords better than all four
    classic metrics.]))
  #claim("f05-not-gamed", auto, e => [
    An unrelated sentence raises it in #e("imageinwords-unrelated sentence-facts")% of ImageInWords'
    paragraphs#see("general/raised").])

  Per model, the ensemble has the faults that this paper describes.
  #claim("f02-ours-thumb", "supported", e => [
    Its favouritism on THumB's human captions is #e("beyond-ensemble.full") points, although it was tuned
    there.])
  #claim("f02-ours-factvc", "supported", e => [It also disfavours one of FactVC's models.])
  #claim("f02-ours-pascal", "supported", e => [
    On PASCAL-50S it overrates one machine by #e("bias-ensemble") points, and the test flags it, with a
    favouritism of #e("beyond-ensemble.full").])
  #claim("f02-precision-pascal", "supported", e => [
    Its precision term alone favours that machine by #e("beyond-facts.precision.full").])

  The networks were trained on COCO captions @chen2015 with synthetic errors, which resemble our
  controlled changes. Designs and constants were chosen on THumB, on OPERA and on about half of FactVC's
  videos, on which the calibrator was also fitted, so those studies are no evidence for these metrics.
  The other studies are not fully held out, for three reasons. First, seven designs were scored on them,
  though none was chosen by that score, and an earlier prototype was among the best of eight tried on
  them. Second, the rules against filler and unrelated sentences were tuned on padded paragraphs of
  OPERA, ImageInWords and those videos, without ImageInWords' ratings. Third, MiniLM may have been trained on the captions of most.
]

= Limitations

No main study has recent models' image captions with human votes#if has-caparena [, except
CapArena's]. The three main studies derive their battles from ratings, all texts are English, and
human judgments are taken as the standard. We ran no vision judge and no metric that sees the
image. THumB's published CLIPScore values omit the human captions, so only the notebooks show them.

Both tests fit additive strengths, which suits designs in which most pairs of models meet, as all do
in the main studies.
The null of the favouritism test is not identified without symmetric noise. Skewed noise that is
larger for one model yields the same scores as a penalty, and more data then make a false finding
more likely. The test compares each model with the others, so it misses a bias that most models
share or that grows with strength. It was tuned on our own simulations, with THumB, PASCAL-50S and
LLMFAO in view. Both tests are corrected over models or pairs, not over raters. The replications'
rules were fixed after a first look at their data; all other claims were worded after their
results were known.

= Conclusion

Agreement per caption does not show that a metric ranks models correctly. A metric or judge that is
meant to compare models should be validated on several models, with its bias on each. Report
rank reversals first, since they need the fewest assumptions, and use the favouritism test to ask
whether noise explains the rest. Report a word count as a baseline: a rater that it matches per
battle may still be far better, or worse, per model.

#place.flush()
#set bibliography(style: "elsevier-harvard")
#{
  set par(spacing: 0.6em, justify: false)
  text(size: 7.5pt, bibliography("references.yml", title: "References"))
}

#appendix
