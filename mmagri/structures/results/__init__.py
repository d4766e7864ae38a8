"""The types that commands return. These modules import only the standard library."""

from annotationlib import Format, get_annotations
from operator import methodcaller
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(kw_only_default=True)
class Result(dict[str, Any]):
    """A typed record that is also the command's JSON object: ``result.mAP50`` is ``result['mAP50']``.

    Subclasses declare fields as a dataclass does, in the order of the JSON keys. A field declared with ``= None`` is
    optional: while it is None, its key is absent. A trailing underscore is not part of the key (``class_``).
    """

    _optional_by_field: ClassVar[dict[str, bool]] = {}

    def __init_subclass__(cls) -> None:
        own_fields = {name: name in vars(cls) for name in get_annotations(cls, format=Format.FORWARDREF)}
        cls._optional_by_field = cls._optional_by_field | own_fields
        for name in own_fields:
            setattr(cls, name, property(methodcaller('get', name.removesuffix('_'))))

    def __init__(self, **values: Any) -> None:
        fields = self._optional_by_field
        unknown_names = sorted(values.keys() - fields.keys())
        missing_names = [name for name, is_optional in fields.items() if not is_optional and name not in values]
        if unknown_names or missing_names:
            raise TypeError(f'{type(self).__name__}: unknown fields {unknown_names}, missing fields {missing_names}.')
        super().__init__(
            (name.removesuffix('_'), values[name])
            for name, is_optional in fields.items()
            if not is_optional or values.get(name) is not None
        )
