"""Loading a PyTorch model and its tokenizer from the Hugging Face Hub or a directory."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from capaudit.errors import UnavailableError
from capaudit.metrics.learned.encoder import is_offline


def load_pretrained[Model](
    name: str, revision: str | None, create_model: Callable[..., Model]
) -> Model:
    """Call `create_model(source, **settings)` on local files, or else download `name`.

    `settings` are the keywords for `from_pretrained`. Raises `UnavailableError` with a hint.
    """
    if not all(map(find_spec, ("torch", "transformers", "PIL"))):
        raise UnavailableError(
            f'The model {name} needs PyTorch: in the project directory, run pip install ".[clip]"'
        )
    settings = {"revision": revision or "main", "trust_remote_code": False}
    try:
        try:
            return create_model(_find_directory(name, revision), **settings)
        except OSError:
            if is_offline() or Path(name).is_dir():
                raise
            return create_model(name, **settings)
    except ImportError as error:
        # transformers wraps the real cause, such as a torchvision built for another PyTorch.
        cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
        raise UnavailableError(
            f"PyTorch or transformers cannot be imported: {cause}. In a new environment, run pip "
            'install ".[clip]"'
        ) from error
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        if Path(name).is_dir():
            hint = "Save the model, its tokenizer and its processor to that directory."
        else:
            revision_option = f" --revision {revision}" if revision else ""
            hint = f"Get it with `hf download {name}{revision_option}`."
        raise UnavailableError(f"The model {name} cannot be loaded: {cause}. {hint}") from error


def check_vocabulary(tokenizer: Any, embedding_count: int) -> None:
    """Raise if `tokenizer` has far fewer tokens than the model has embeddings.

    Without tokenizer files, transformers creates a tokenizer of special tokens only, under
    which different texts have the same tokens.
    """
    if 2 * len(tokenizer) < embedding_count:
        raise OSError(
            f"its tokenizer files are missing or belong to another model (the tokenizer has "
            f"{len(tokenizer):,} tokens, and the model has {embedding_count:,})"
        )


def get_device() -> Any:
    """Return the GPU or other accelerator if there is one, and otherwise the CPU."""
    import torch

    return torch.accelerator.current_accelerator(check_available=True) or "cpu"


def _find_directory(name: str, revision: str | None) -> Path:
    """Given a name, transformers contacts the Hub even with `local_files_only`."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return Path(name)
    config_path = try_to_load_from_cache(name, "config.json", revision=revision)
    if not isinstance(config_path, str):
        raise OSError("it is not downloaded, and CAPAUDIT_OFFLINE is set")
    return Path(config_path).parent
