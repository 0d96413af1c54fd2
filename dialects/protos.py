"""Types of protocol buffers, declared in a table so that no generated code is needed."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any


class Schema:
    """A message is its fields, as a .proto file has them. An enumeration is its numbers by name."""

    def __init__(self, syntax: str = "proto3", /, **types: str | Mapping[str, int]) -> None:
        self._syntax, self.types = syntax, types

    @cached_property
    def _classes(self) -> Any:
        from google.protobuf import descriptor_pb2, message_factory  # It is slow to import.

        file = descriptor_pb2.FileDescriptorProto(name="xtac.proto", syntax=self._syntax)
        for name, members in self.types.items():
            if isinstance(members, str):
                fields = [self._field(*text.split()) for text in members.split(";")]
                file.message_type.add(name=name, field=fields)
            else:
                values = [{"name": key, "number": number} for key, number in members.items()]
                file.enum_type.add(name=name, value=values)
        return message_factory.GetMessages([file])

    def _field(self, *words: str) -> dict[str, object]:
        *repeated, kind, name, _, number = words
        type = {"type_name": kind} if kind in self.types else {"type": f"TYPE_{kind.upper()}"}
        label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
        return {"name": name, "number": int(number), "label": label, **type}

    def new(self, message: str, /, **fields: object) -> Any:
        """A field that is a message may be given as a dictionary."""
        return self._classes[message](**fields)

    def parse(self, message: str, data: str | bytes | memoryview) -> Any:
        """Read the wire format, which an attribute may hold as a string. Raises `ValueError`."""
        from google.protobuf.message import DecodeError

        data = data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data
        try:
            return self._classes[message].FromString(data)
        except DecodeError:
            raise ValueError(f"the bytes are not a valid {message}") from None
