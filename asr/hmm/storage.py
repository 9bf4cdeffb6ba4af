"""The file format of saved models: an .npz archive of plain arrays, with no pickle.

The archive has the keys `version` and `class`, and the keys that `_SCHEMAS` lists for that class. The emissions are
nested under a prefix: `emissions.class`, `emissions.means` and so on. A parameter that is None is omitted.
"""

import zipfile
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from asr.errors import InputError
from asr.hmm.emissions import Emissions
from asr.support.files import StrPath
from asr.support.outputs import write_output

_FORMAT_VERSION = 1

# For each stored class name, {stored key: dataclass field}. Changing a class name or a key changes the file format.
_SCHEMAS = {
    "MarkovChain": {"start": "start", "transitions": "transitions", "state_names": "state_names"},
    "HMM": {"start": "start", "transitions": "transitions", "emissions": "emissions", "state_names": "state_names"},
    "HSMM": {
        "start": "start",
        "transitions": "transitions",
        "emissions": "emissions",
        "state_names": "state_names",
        "durations": "durations",
    },
    "Categorical": {"probabilities": "probabilities", "symbols": "symbols"},
    "Gaussian": {"means": "means", "variances": "variances"},
    "GaussianMixture": {"weights": "weights", "means": "means", "variances": "variances"},
}


class Serializable:
    """A mixin that gives a model `save` and `load`."""

    def save(self, path: StrPath) -> None:
        """Write the parameters to `path` atomically."""
        arrays: dict[str, Any] = {"version": _FORMAT_VERSION} | _serialize(self, "")
        with write_output(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a model that `save` wrote to `path`. A custom emission class must have been defined first."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
            if arrays["version"] != _FORMAT_VERSION:
                raise InputError("was saved by a newer version; upgrade asr")
            if arrays["class"] != cls.__name__:
                raise InputError(f"holds a model of another class; read it with {arrays['class']}.load")
            return _deserialize(cls, arrays, "")
        except InputError as error:
            raise InputError(str(error), path) from None
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}); check the name", path) from None
        except zipfile.BadZipFile, KeyError, ValueError, EOFError, NotImplementedError:
            raise InputError("is damaged or is not a saved model; save it again", path) from None


def _get_fields_by_key(model_class: Any) -> dict[str, Field]:
    """Map stored keys to the fields of `model_class`. A user's class has no schema, so its keys are its field names."""
    fields_by_name = {field.name: field for field in fields(model_class) if field.init and field.compare}
    if not model_class.__module__.startswith("asr.hmm."):
        return fields_by_name
    return {key: fields_by_name[name] for key, name in _SCHEMAS[model_class.__name__].items()}


def _serialize(model: Any, prefix: str) -> dict[str, Any]:
    """Return the arrays that represent `model`, with `prefix` before their keys."""
    class_name = type(model).__name__
    if not is_dataclass(model):
        raise InputError(f"{class_name} cannot be saved; make it a dataclass of arrays")
    arrays: dict[str, Any] = {f"{prefix}class": class_name}
    for key, field in _get_fields_by_key(type(model)).items():
        value = getattr(model, field.name)
        if value is None and field.default is None:
            continue
        if isinstance(value, Emissions):
            arrays |= _serialize(value, f"{prefix}{key}.")
        elif np.asarray(value).dtype.hasobject:
            raise InputError(f"{class_name}.{field.name} cannot be saved; make it an array of numbers")
        else:
            arrays[prefix + key] = value
    return arrays


def _deserialize(model_class: Any, arrays: dict[str, np.ndarray], prefix: str) -> Any:
    """Construct `model_class` from the `arrays` under `prefix`. A missing required key raises `KeyError`."""
    arguments = {}
    for key, field in _get_fields_by_key(model_class).items():
        nested_prefix = f"{prefix}{key}."
        if f"{nested_prefix}class" in arrays:
            class_name = str(arrays[f"{nested_prefix}class"])
            if class_name not in Emissions.subclasses_by_name:
                raise InputError(f"has emissions of the class {class_name}; define or import it before loading")
            arguments[field.name] = _deserialize(Emissions.subclasses_by_name[class_name], arrays, nested_prefix)
        elif prefix + key in arrays or field.default is not None:
            arguments[field.name] = arrays[prefix + key][()]
    return model_class(**arguments)
