"""Describes the part of pprof's profile.proto that callfold writes. No package ships it."""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"int": _Field.TYPE_INT64, "id": _Field.TYPE_UINT64, "text": _Field.TYPE_STRING}
_PACKAGE = "perftools.profiles"

# Each field has its number and its type, where a trailing * stands for a repeated field. Text
# outside `string_table` is an index into that table.
_MESSAGES = {
    "Profile": {
        "sample_type": (1, "ValueType*"),
        "sample": (2, "Sample*"),
        "mapping": (3, "Mapping*"),
        "location": (4, "Location*"),
        "function": (5, "Function*"),
        "string_table": (6, "text*"),
        "time_nanos": (9, "int"),
        "duration_nanos": (10, "int"),
        "period_type": (11, "ValueType"),
        "period": (12, "int"),
        "comment": (13, "int*"),
        "default_sample_type": (14, "int"),
    },
    "ValueType": {"type": (1, "int"), "unit": (2, "int")},
    "Sample": {"location_id": (1, "id*"), "value": (2, "int*"), "label": (3, "Label*")},
    "Label": {"key": (1, "int"), "str": (2, "int")},
    # A bool is encoded as an integer is.
    "Mapping": {"id": (1, "id"), "filename": (5, "int"), "has_functions": (7, "int")},
    "Location": {"id": (1, "id"), "mapping_id": (2, "id"), "line": (4, "Line*")},
    "Line": {"function_id": (1, "id"), "line": (2, "int")},
    "Function": {"id": (1, "id"), "name": (2, "int"), "filename": (4, "int")},
}


def empty_profile() -> Any:
    """Returns a new protobuf message of the type Profile."""
    file = descriptor_pb2.FileDescriptorProto(name="pprof", package=_PACKAGE, syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, written) in fields.items():
            kind = written.rstrip("*")
            field = message.field.add(name=name, number=number)
            field.label = _Field.LABEL_OPTIONAL if kind == written else _Field.LABEL_REPEATED
            if kind in _SCALARS:
                field.type = _SCALARS[kind]
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
    return message_factory.GetMessages([file])[f"{_PACKAGE}.Profile"]()
