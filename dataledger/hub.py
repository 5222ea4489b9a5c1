"""The Hugging Face hub: its files, and its errors in words that name the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dataledger import lazy
from dataledger.errors import LedgerError

with lazy.imports():
    import huggingface_hub
    from huggingface_hub import constants, errors


class NotOnHub(LedgerError):
    """The repository is there, and has no such file."""


def _failure(subject: str, error: BaseException) -> LedgerError:
    causes = {
        errors.GatedRepoError: "the repository is gated. Accept its terms on the hub, and set "
        "$HF_TOKEN",
        errors.RepositoryNotFoundError: "the hub has no such repository. Check its spelling; a "
        "private one needs $HF_TOKEN",
        errors.RevisionNotFoundError: "the repository has no such revision",
        errors.HFValidationError: "it is no file, and no name of a repository",
    }
    link: BaseException | None = error
    while link:
        for kind, cause in causes.items():
            if isinstance(link, kind):
                return LedgerError(f"{subject}: {cause}.")
        if isinstance(link, errors.RemoteEntryNotFoundError):
            return NotOnHub(f"{subject}: the repository has no such file.")
        link = link.__cause__
    if type(error) is FileNotFoundError:
        return NotOnHub(f"{subject}: the repository has no such file.")
    said = str(error).strip().split("\n")[0] or type(error).__name__
    return LedgerError(f"{subject}: the connection to the hub failed ({said}).")


@contextmanager
def reaching(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        raise _failure(subject, error) from None


def download(repository: str, name: str, commit: str | None) -> Path:
    """A model repository's file, in the client's cache under the folder of its commit."""
    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
    if commit and len(commit) == 40 and (folder / commit / name).is_file():
        return folder / commit / name  # The client would take half a second to load.
    with reaching(f"{name} of {repository}"):
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=commit or None))


def commit_of(repository: str, kind: str, revision: str | None) -> str:
    """The commit that a branch or a tag means now."""
    with reaching(repository):
        return str(
            huggingface_hub.HfApi().repo_info(repository, repo_type=kind, revision=revision).sha
        )
