"""Downloads `hf://OWNER/REPO[@REVISION]/FILE` into Hugging Face's cache.

Only a command line or a Python program leads here; no request to the server does.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from webnn_server.app.errors import (
    ForbiddenError,
    InvalidError,
    MissingExtraError,
    NotFoundError,
    ServiceError,
    StorageError,
    StoreUnavailableError,
    shown,
)
from webnn_server.app.importer.locations import data_locations

FORM = "hf://OWNER/REPO[@REVISION]/FILE"
# A `pathlib.Path` keeps only one of the two slashes. A revision has none, but for the Hub's own.
_NAME = re.compile(
    r"hf://?(?P<repository>\w[\w.-]*/\w[\w.-]*)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/(?P<file>.*))?",
    re.ASCII,
)
# What a browser shows for a repository, or for one of its files.
_PAGE = re.compile(
    r"https://?(?:huggingface|hf)\.co/(?P<repository>[^/?#]+/[^/?#]+)"
    r"(?:/(?:blob|resolve|tree)/(?P<revision>[^/?#]+)(?:/(?P<file>[^?#]*))?)?/?(?:[?#].*)?"
)
_MOST_LISTED = 30
_LISTING_SECONDS = 10
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class _Name(NamedTuple):
    repository: str
    revision: str | None  # as it was typed
    file: str

    @classmethod
    def parse(cls, text: str) -> "_Name":
        if not (match := _NAME.fullmatch(text)):
            raise InvalidError(f"{shown(text)} is not a name on the Hub; it should be {FORM}")
        return cls(match["repository"], match["revision"], match["file"] or "")

    def __str__(self) -> str:
        return f"hf://{self.repository}{f'@{self.revision}' if self.revision else ''}/{self.file}"


def fetch(text: str) -> Path:
    """Return the cached copy of a file on the Hub, with its external data beside it.

    What is missing or outdated is downloaded first. Without a connection, the last copy serves.
    """
    name = _Name.parse(text)
    if find_spec("huggingface_hub") is None:
        raise MissingExtraError("hf:// needs the package huggingface_hub: pip install it")
    if not name.file or name.file.endswith("/"):
        with _explained(name):
            listing = _listing(name)
        raise InvalidError(f"{text} names no file; type {name._replace(file='FILE')}{listing}")
    if not _is_inside(name.file):
        raise InvalidError(f"{text} has a file name that leaves the repository, or is not plain")
    with _explained(name):
        model = _download(name)
    # The snapshot's folder is named after its commit, so the data cannot come from a later one.
    beside = _Name(name.repository, model.parents[name.file.count("/")].name, "")
    for location in filter(_is_inside, data_locations(model)):
        data = beside._replace(file=posixpath.join(posixpath.dirname(name.file), location))
        with suppress(NotFoundError), _explained(data):  # the importer says so, if it needs it
            _download(data)
    return model


def suggestion(text: str) -> str:
    """Return the end of a message about a missing file, if `text` may mean a file on the Hub.

    The Hub is asked for a repository's files only if `text` does not end as a file's name does.
    """
    if page := _PAGE.fullmatch(text):
        revision = None if page["revision"] == "main" else page["revision"]
        file = unquote(page["file"]) if page["file"] and "/tree/" not in text else "FILE"
        return f"; instead of its address, type {_Name(page['repository'], revision, file)}"
    if not _NAME.fullmatch(f"hf://{text}") or Path(text.partition("/")[0]).exists():
        return ""
    name = _Name.parse(f"hf://{text}")
    if name.file:
        return f"; if it is on Hugging Face's Hub, type {name}"
    if Path(text).suffix.lower() in (".onnx", ".ort", ".safetensors", ".bundle", ".json"):
        return ""
    return f"; if it is on Hugging Face's Hub, type {name}FILE{_listing_if_possible(name)}"


def _is_inside(file: str) -> bool:
    return not {"", ".", ".."} & set(file.replace("\\", "/").split("/"))


def _download(name: _Name) -> Path:
    from huggingface_hub import hf_hub_download  # it draws its own progress bar on a terminal

    revision = name.revision and unquote(name.revision)
    return Path(hf_hub_download(name.repository, name.file, revision=revision))


def _listing(name: _Name) -> str:
    """Ask the Hub for the repository's ONNX files, and list them as the end of a message."""
    from huggingface_hub import errors, model_info

    revision = name.revision and unquote(name.revision)
    try:
        found = model_info(name.repository, revision=revision, timeout=_LISTING_SECONDS)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise
    except Exception:  # no connection, or a mirror that does not list
        return ""
    files = sorted(x.rfilename for x in found.siblings or () if x.rfilename.endswith(".onnx"))
    if not files:
        return ". The repository has no ONNX file; look for an ONNX export of the model"
    lines = [str(name._replace(file=x)) for x in files[:_MOST_LISTED] if x.isprintable()]
    more = [f"and {len(files) - _MOST_LISTED} more"] if len(files) > _MOST_LISTED else []
    return "\n  ".join([". The repository's ONNX files are:", *lines, *more])


def _listing_if_possible(name: _Name) -> str:
    with suppress(ImportError, OSError):
        return _listing(name)
    return ""


@contextmanager
def _explained(name: _Name) -> Iterator[None]:
    """Turn whatever the Hub's client raises into an error that says what to do."""
    try:
        yield
    except Exception as error:  # its HTTP library, and so that one's errors, vary with its version
        raise _explain(error, name) from None


def _explain(error: Exception, name: _Name) -> ServiceError:
    from huggingface_hub import constants, errors

    repository = f"repository {name.repository}"
    match error:
        case errors.GatedRepoError():
            return ForbiddenError(
                f"the {repository} is gated; accept its terms on the Hub, then {_LOG_IN}"
            )
        case errors.RepositoryNotFoundError():
            return NotFoundError(f"the Hub has no {repository}; if it is private, {_LOG_IN}")
        case errors.RevisionNotFoundError():
            return NotFoundError(f"the {repository} has no revision {shown(name.revision)}")
        case errors.LocalEntryNotFoundError() if not _is_bare_404(error.__cause__):
            why = f"the Hub cannot give it: {_first_line(error.__cause__ or error)}"
            why = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else why
            return StoreUnavailableError(f"{name} is not in the cache, and {why}")
        case errors.EntryNotFoundError():
            listing = _listing_if_possible(name) if name.file.endswith(".onnx") else ""
            return NotFoundError(f"the {repository} has no file {shown(name.file)}{listing}")
        case errors.HFValidationError():
            return InvalidError(f"{name} is not a name on the Hub: {_first_line(error)}")
        case OSError(errno=int()) if not isinstance(error, ConnectionError | TimeoutError):
            return StorageError(
                f"cannot write {name} to {constants.HF_HUB_CACHE}: {error.strerror}; "
                "HF_HOME chooses another folder"
            )
    return StoreUnavailableError(f"cannot download {name}: {_first_line(error)}")


def _is_bare_404(error: object) -> bool:
    """Return whether the answer was "not found" without the Hub's reason, as a mirror's may be."""
    return getattr(getattr(error, "response", None), "status_code", None) == 404


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
