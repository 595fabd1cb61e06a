"""Train the describer and the verifier on COCO val2014 captions, excluding the studies' images."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any

import numpy as np

from capaudit.metrics.learned.evidence import Group, gather_evidence
from capaudit.metrics.learned.networks import (
    PADDING_ID,
    TRUE,
    UNKNOWN_ID,
    WINDOW,
    bind_layers,
    run_describer,
    run_verifier,
)
from capaudit.metrics.learned.statements import Sentence, get_stem, parse_text
from capaudit.metrics.learned.training.perturbations import Perturber
from capaudit.metrics.learned.vocabulary import Vocabulary, embed_words
from capaudit.progress import progress
from capaudit.studies.coco_sentences import load_coco_sentences
from capaudit.studies.registry import load_study

VOCABULARY_SIZE = 4000
EMBEDDING_WIDTH = 96
MAX_BAG_SIZE = 16
# The number of references that a training sentence gets is drawn from these.
REFERENCE_COUNTS = (1, 2, 3, 4, 4, 4, 4, 4)
VERIFIER_IMAGE_COUNT = 6000
# The studies of COCO's images.
HELD_OUT_STUDIES = ("faithscore", "hat", "nebula", "opera", "sugarcrepe", "thumb")

# Five annotators' sentences about one image.
type Image = Sequence[Sentence]
type Arrays = dict[str, Any]


def fit_networks() -> Arrays:
    """Train both networks. The verifier's images are new to the describer, as a user's will be."""
    images = load_training_images()
    weights = count_words(images[VERIFIER_IMAGE_COUNT:])
    weights |= fit_describer(images[VERIFIER_IMAGE_COUNT:], weights)
    return weights | fit_verifier(build_verifier_examples(images[:VERIFIER_IMAGE_COUNT], weights))


def load_training_images() -> list[Image]:
    """Load COCO's images in a seeded order, without those that share a caption with a study."""

    def normalize_text(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    held_out = {
        normalize_text(text)
        for name in HELD_OUT_STUDIES
        for text in load_study(name).references["reference"]
    }
    captions = load_coco_sentences().values()
    captions_by_image = [c for c in captions if held_out.isdisjoint(map(normalize_text, c))]
    order = np.random.default_rng(0).permutation(len(captions_by_image))
    images = ([parse_text(text) for text in captions_by_image[index][:5]] for index in order)
    return [[sentences[0] for sentences in image] for image in images if all(image)]


def count_words(images: Sequence[Image]) -> Arrays:
    """Return the vocabulary of `images`, with each word's vector, frequency, rarity and consensus.

    Consensus is the probability that a second annotator of the image also uses the word.
    """
    counts = Counter(token for image in images for sentence in image for token in sentence.tokens)
    common_words = [word for word, _ in counts.most_common(VOCABULARY_SIZE - 2)]
    vocabulary = ["<edge>", "<unknown>", *common_words]
    ids = {word: word_id for word_id, word in enumerate(vocabulary)}
    use_counts = np.ones(len(ids))
    shared_counts = np.zeros(len(ids))
    for image in images:
        stem_sets = [{word.stem for word in sentence.words} for sentence in image]
        annotator_counts = Counter(stem for stems in stem_sets for stem in stems)
        for word in (word for sentence in image for word in sentence.words):
            word_id = ids.get(word.text, UNKNOWN_ID)
            use_counts[word_id] += 1
            shared_counts[word_id] += (annotator_counts[word.stem] - 1) / (len(image) - 1)
    stems = np.unique([get_stem(text) for text in vocabulary], return_inverse=True)[1]
    rarity = 1 - np.log(np.bincount(stems, use_counts)[stems]) / np.log(use_counts.sum())
    rarity[UNKNOWN_ID] = 0.85
    return {
        "vocabulary": np.array(vocabulary),
        "vectors": embed_words(vocabulary),
        "frequency": np.log(use_counts / use_counts.sum()).astype(np.float32),
        "rarity": rarity.astype(np.float32),
        "consensus": (shared_counts / use_counts).astype(np.float32),
    }


def fit_describer(images: Sequence[Image], statistics: Arrays, epochs: int = 3) -> Arrays:
    """Train the describer on `images`, given the `statistics` from `count_words`."""
    import torch
    from torch.nn import functional

    ids = {word: word_id for word_id, word in enumerate(statistics["vocabulary"].tolist())}
    bag_array = np.zeros((5 * len(images), MAX_BAG_SIZE), np.int64)
    example_rows = []
    margin = [PADDING_ID] * max(WINDOW)
    for sentence_index, sentence in enumerate(s for image in images for s in image):
        token_ids = [*margin, *(ids.get(token, UNKNOWN_ID) for token in sentence.tokens), *margin]
        for word_index, word in enumerate(sentence.words[:MAX_BAG_SIZE]):
            position = word.token_index + len(margin)
            bag_array[sentence_index, word_index] = token_ids[position]
            window = [token_ids[position + offset] for offset in WINDOW]
            example_rows.append((sentence_index, token_ids[position], *window))
    bags = torch.from_numpy(bag_array)
    examples = torch.tensor(example_rows)

    centered = statistics["vectors"] - statistics["vectors"].mean(axis=0)
    components = np.linalg.svd(centered, full_matrices=False)[0][:, :EMBEDDING_WIDTH]
    initial = torch.tensor(components / components.std(), dtype=torch.float32)
    weights = _initialize_layers(
        describer1=(6 * EMBEDDING_WIDTH, 256), describer2=(256, EMBEDDING_WIDTH)
    )
    weights["embedding"] = 0.4 * initial
    weights["describer3"] = 0.1 * initial.T.contiguous()
    weights["describer3_bias"] = torch.tensor(statistics["frequency"])

    def sum_embeddings(words: Any, shares: Any = None) -> Any:
        table = weights["embedding"]
        return functional.embedding_bag(
            words, table, per_sample_weights=shares, mode="sum", padding_idx=PADDING_ID
        )

    def compute_loss(rows: Any) -> Any:
        sentence, target, window = examples[rows, 0], examples[rows, 1], examples[rows, 2:]
        siblings = sentence[:, None] // 5 * 5 + (sentence[:, None] + torch.arange(1, 5)) % 5
        draws = torch.randint(len(REFERENCE_COUNTS), (len(rows), 1))
        is_reference = torch.rand(len(rows), 4).argsort() < torch.tensor(REFERENCE_COUNTS)[draws]
        reference_ids = (bags[siblings] * is_reference[..., None]).flatten(1)
        repeat_counts = (reference_ids[:, :, None] == reference_ids[:, None]).sum(2)
        word_counts = (reference_ids != PADDING_ID).sum(1, keepdim=True)
        topic = sum_embeddings(reference_ids, (repeat_counts * word_counts) ** -0.5)
        bag = bags[sentence]
        other_words = sum_embeddings(bag) - functional.embedding(target, weights["embedding"])
        other_words = other_words / (bag != PADDING_ID).sum(1, keepdim=True) ** 0.5
        window_vectors = functional.embedding(window, weights["embedding"]).flatten(1)
        context = torch.cat([other_words, window_vectors], 1)
        # A third each: the references alone, the context alone, and both.
        view = torch.randint(3, (len(rows), 1))
        inputs = torch.cat([topic * (view != 1), context * (view != 0)], 1)
        return functional.cross_entropy(run_describer(bind_layers(weights), inputs), target)

    return _train_weights(weights, compute_loss, len(examples), epochs, batch_size=1024)


def build_verifier_examples(images: Sequence[Image], weights: Arrays) -> tuple[Any, Any, Any]:
    """Return word features, pair features and labels for perturbed sentences of `images`."""
    generator = np.random.default_rng(0)
    texts = (word.text for image in images for sentence in image for word in sentence.words)
    vocabulary = Vocabulary(weights, texts)
    perturber = Perturber(vocabulary, generator)
    similar_images = _find_similar_images(images, vocabulary)
    groups, labels = [], []
    for image, similar in zip(progress(images, "examples"), similar_images, strict=True):
        for index, sentence in enumerate(image):
            siblings = generator.permutation([i for i in range(len(image)) if i != index])
            references = [image[i] for i in siblings[: generator.choice(REFERENCE_COUNTS)]]
            distractor = images[similar[index]][index]
            examples = perturber.generate_examples(sentence, distractor, references, image)
            sentences = [example.sentence for example in examples]
            groups.append(Group(sentences, [reference.words for reference in references]))
            for example in examples:
                labels += [example.labels.get(w.token_index, TRUE) for w in example.sentence.words]
    word_features, pair_features = [], []
    for chunk in batched(groups, 1000, strict=False):
        evidence = gather_evidence(chunk, vocabulary)
        word_features.append(evidence.word_features.astype(np.float16))
        pair_features.append(evidence.pair_features.astype(np.float16))
    return np.concatenate(word_features), np.concatenate(pair_features), np.array(labels)


def _find_similar_images(images: Sequence[Image], vocabulary: Vocabulary) -> Any:
    """Return the indices of the five images whose words are most similar to each image's."""
    rows = [[vocabulary.rows[word.text] for s in image for word in s.words] for image in images]
    vectors = np.array([vocabulary.rarity[r] @ vocabulary.vectors[r] for r in rows])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.argsort(-vectors @ vectors.T, axis=1)[:, 1:6]


def fit_verifier(examples: tuple[Any, Any, Any], epochs: int = 6) -> Arrays:
    """Train the verifier on `examples` from `build_verifier_examples`."""
    import torch

    word_features, pair_features, labels = map(torch.from_numpy, examples)
    weights = _initialize_layers(
        word=(word_features.shape[1], 48),
        pair1=(pair_features.shape[2], 48),
        pair2=(48, 32),
        verdict1=(word_features.shape[1] + 64, 64),
        verdict2=(64, 3),
    )

    def compute_loss(rows: Any) -> Any:
        words, pairs = word_features[rows].float(), pair_features[rows].float()
        logits = run_verifier(bind_layers(weights), words, pairs, torch)
        return torch.nn.functional.cross_entropy(logits, labels[rows])

    return _train_weights(weights, compute_loss, len(labels), epochs, batch_size=512)


def _initialize_layers(**shapes: tuple[int, int]) -> Arrays:
    import torch

    torch.manual_seed(0)
    weights = {name: torch.randn(shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    return weights | {f"{name}_bias": torch.zeros(shape[1]) for name, shape in shapes.items()}


def _train_weights(
    weights: Arrays,
    compute_loss: Callable[[Any], Any],
    example_count: int,
    epochs: int,
    batch_size: int,
) -> Arrays:
    import torch

    torch.set_num_threads(1)
    parameters = [tensor.requires_grad_() for tensor in weights.values()]
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.05, fused=True)
    steps = [r for _ in range(epochs) for r in torch.randperm(example_count).split(batch_size)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, len(steps), pct_start=0.1)
    for rows in progress(steps, "training"):
        optimizer.zero_grad()
        compute_loss(rows).backward()
        optimizer.step()
        schedule.step()
    # Round to the precision of the weights file.
    return {name: tensor.detach().half().float().numpy() for name, tensor in weights.items()}
