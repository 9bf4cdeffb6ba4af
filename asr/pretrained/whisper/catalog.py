"""OpenAI's Whisper models: their names, and the hub commits that hold known files."""

import os
from typing import NamedTuple

from asr.errors import InputError
from asr.pretrained.weights import CONFIG_FILENAME, WEIGHTS_FILENAME, ModelType, get_model_directory, is_local_directory
from asr.support.files import StrPath

MODEL_TYPE = ModelType("whisper", "is not a Whisper model; name one, such as openai/whisper-small")

_SIZES = "tiny", "tiny.en", "base", "base.en", "small", "small.en", "medium", "medium.en"
# The names of `_MODELS` in OpenAI's `whisper` package. On the hub, `whisper-large` is the first version.
REPOSITORIES = {name: f"openai/whisper-{name}" for name in (*_SIZES, "large-v2", "large-v3", "large-v3-turbo")} | {
    "large-v1": "openai/whisper-large",
    "large": "openai/whisper-large-v3",
    "turbo": "openai/whisper-large-v3-turbo",
}


class Snapshot(NamedTuple):
    """A commit of a hub repository, with the SHA-256 of its files."""

    revision: str
    weights_checksum: str
    tokenizer_checksum: str | None = None  # only `english-large` reads a tokenizer


# These pin the default encoder, and give the revision of a model that was saved without one.
KNOWN_SNAPSHOTS = {
    "openai/whisper-tiny": Snapshot(
        "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395"
    ),
    "openai/whisper-tiny.en": Snapshot(
        "87c7102498dcde7456f24cfd30239ca606ed9063", "db59695928ded6043adaef491a53ef4e12da9611184d77c53baa691a60b958ad"
    ),
    "openai/whisper-base": Snapshot(
        "e37978b90ca9030d5170a5c07aadb050351a65bb",
        "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b",
        "27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566",
    ),
    "openai/whisper-base.en": Snapshot(
        "911407f4214e0e1d82085af863093ec0b66f9cd6", "d4dd5542fd6a1d35639e21384238f3bfe6c557c849d392b5905d33ee29e71db5"
    ),
    "openai/whisper-small": Snapshot(
        "973afd24965f72e36ca33b3055d56a652f456b4d", "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b"
    ),
    "openai/whisper-small.en": Snapshot(
        "e8727524f962ee844a7319d92be39ac1bd25655a", "6014ac49b506df900f66f4aca6b0801eed7245594ace97bcaf73e0ae5b863066"
    ),
    "openai/whisper-medium": Snapshot(
        "abdf7c39ab9d0397620ccaea8974cc764cd0953e", "62f73550fa6db24b0c6f6c5962bd0dae80fa644e93cde9cd9c3792971b47fd28"
    ),
    "openai/whisper-medium.en": Snapshot(
        "2e98eb6279edf5095af0c8dedb36bdec0acd172b", "8f731340f569588236c21f794c33e83b7cc5a297511d2bdc30117ea969004311"
    ),
    "openai/whisper-large-v3": Snapshot(
        "06f233fe06e710322aca913c1bc4249a0d71fce1", "a8e94b85976e5864ba3e9525c7e6c83b2a1eca42d4b797a0c7c24d778e40fd95"
    ),
    "openai/whisper-large-v3-turbo": Snapshot(
        "41f01f3fe87f28c78e2fbf8b568835947dd65ed9", "542566a422ae4f3fd23f1ba11add198fca01bbf82e66e6a2857b3f608b1eb9d1"
    ),
}


def find_known_snapshot(repository: str, weights_checksum: str) -> Snapshot | None:
    snapshot = KNOWN_SNAPSHOTS.get(repository)
    return snapshot if snapshot and snapshot.weights_checksum == weights_checksum else None


def resolve_model_name(argument: StrPath) -> str:
    """Return the absolute path of the directory `argument`, or else a hub repository. A bare size means OpenAI's."""
    name = os.fspath(argument)
    directory = get_model_directory(argument)
    if name and (directory / WEIGHTS_FILENAME).is_file():
        return str(directory.resolve())
    is_model_directory = name and (directory / CONFIG_FILENAME).exists()  # unlike a corpus that is called `small`
    repository = _find_openai_repository(name.lower())
    if repository and not is_model_directory:
        return repository
    if name and directory.exists():
        raise InputError(f"has no {WEIGHTS_FILENAME}; name a directory with a Whisper model in that format", argument)
    if is_local_directory(name) or directory.parent.exists():
        sizes = "tiny, base, small, medium, large or turbo"
        raise InputError(f"there is no encoder '{name}'; name a directory, or a size: {sizes}")
    return name


def _find_openai_repository(name: str) -> str | None:
    if name in REPOSITORIES.values():
        return name
    return REPOSITORIES.get(name.removeprefix("openai/").removeprefix("whisper-"))
