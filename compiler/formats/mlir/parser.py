"""xDSL's parser, extended to the MLIR text that LiteRT, TensorFlow and JAX write."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import FunctionType, LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue, TypeAttribute
from xdsl.parser import Parser, ParserState
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from xtac.compiler.formats.mlir import dense, repeats
from xtac.compiler.formats.mlir.lexer import STRING, Lexer, unquote
from xtac.compiler.formats.mlir.locations import file_range
from xtac.dialects.construction import append_op, data_attribute, parametrized_attribute
from xtac.dialects.limits import MOST_EXPANSION, MOST_NESTING, MOST_OPS
from xtac.dialects.tensors import check_size, type_facts
from xtac.passes.framework.diagnostics import CompileError, Place

_T = TypeVar("_T")

# Stretches of text that programs repeat word for word, and whose meaning is then remembered.
_TENSOR = r"tensor<(?:[^<>\n]++|<(?:[^<>\n]++|<[^<>\n]*+>)*+>)*+>"
_TENSOR_TYPE = re.compile(_TENSOR)
_FUNCTION_TYPE = re.compile(rf"\([^()\n]*+\) -> (?:\([^()\n]*+\)|{_TENSOR})")
_DICTIONARY = rf'\{{(?:[^{{}}"\n]{{1,400}}+|{STRING}){{0,40}}+\}}'
_ATTRIBUTES = re.compile(_DICTIONARY)
_PROPERTIES = re.compile(f"<{_DICTIONARY}>")
_LONGEST_REMEMBERED = 1000

_RESULTS = re.compile(r"%[^=\n]*+=\s*+")
_FOR_JAXLIB = re.compile(r"(?:stablehlo\.(?!(?:constant|composite)\b)|chlo\.|mhlo\.|sdy\.)\w")
_NEWER_PROPERTIES = {
    "func.func": ["no_inline"],
    "func.call": ["no_inline", "arg_attrs", "res_attrs"],
}
_OF_STRINGS = re.compile(rf'(?:[^\n"!%]++|{STRING})*+!tf_type\.string>')
_OP_START = re.compile(r"%[\w$.:-]++ ?=")
_ALIAS_DEFINITION = re.compile(r"^[ \t]*(#[\w$.-]+)[ \t]*=", re.MULTILINE)
_POSITION = re.compile(r"\s*:")
_ALIAS_USE = re.compile(r"[#!][\w$.-]+")
_LONGEST_ALIAS = 16 << 20
_METADATA = re.compile(r"^\{-#", re.MULTILINE)
_RESOURCE_HEADER = 4  # The alignment, as 32 bits.


def parse_mlir(ctx: Context, text: str, file: str = "<text>", first_line: int = 1) -> ModuleOp:
    """Return the module in `text`, not yet verified. Raises `CompileError`."""
    if len(text) > MOST_OPS and sum(1 for _ in _OP_START.finditer(text)) > MOST_OPS:
        raise CompileError(f"it has more ops than the limit of {MOST_OPS}", Place(file))
    try:
        return MlirParser(ctx, text, file, first_line).parse_file()
    except _CustomSyntax as found:
        first_use = found.args[0]
    from xtac.compiler.formats.mlir.custom_syntax import translated

    return _TranslationParser(ctx, translated(text, first_line, first_use), file).parse_file()


class _CustomSyntax(Exception):
    """The place of an op that only jaxlib can read."""


class _Scopes(dict[str, tuple[SSAValue, ...]]):
    """xDSL copies all names on entering each region. We drop a region's own on leaving it."""

    def copy(self) -> _Scopes:
        return self


class MlirParser(Parser):
    def __init__(self, ctx: Context, text: str, file: str, first_line: int = 1) -> None:
        super().__init__(ctx, "", file)
        self._text, self._file, self._first_line = text, StringAttr(file), first_line
        self._remembered: dict[tuple[re.Pattern[str], str], Any] = {}
        self._patterns: dict[tuple[str, ...], dict[Hashable, Operation]] = {}
        self.ssa_values = _Scopes()
        self._resolving: set[str] = set()
        self._alias_sizes: dict[str, tuple[int, int]] = {}
        self._depth = self._expansion = 0

    def parse_file(self) -> ModuleOp:
        return self._with_located_errors(self._parse_top_level)

    def parse_file_metadata(self) -> dict[str, Any]:
        return self._with_located_errors(lambda: self.metadata)

    def _with_located_errors(self, parse: Callable[[], _T]) -> _T:
        try:
            self._parser_state = ParserState(Lexer(Input(self._text, self._file.data)))
            return parse()
        except ParseError as error:
            raise CompileError(error.msg, self._place(error.span.start)) from None
        except RecursionError:
            raise CompileError("the text is nested too deeply", self._place(self.pos)) from None
        except (
            DiagnosticException,
            ArithmeticError,
            AssertionError,
            TypeError,
            ValueError,
        ) as error:
            # Constructors of attributes raise these for values that they cannot hold.
            message = " ".join(str(error).split()) or "this is not valid here"
            raise CompileError(message, self._place(self.pos)) from None

    def _parse_top_level(self) -> ModuleOp:
        ops: list[Operation] = []
        while (kind := self._current_token.kind) is not Kind.EOF:
            if kind in (Kind.HASH_IDENT, Kind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind is Kind.FILE_METADATA_BEGIN:
                self._parse_metadata()
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        for name, references in self.forward_ssa_references.items():
            use = next(use for value in references.values() for use in value.uses)
            raise CompileError(f"use of undeclared SSA value name '%{name}'", use.operation)
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = Place(self._file.data).location()
        return module

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self._text))]

    def _place(self, position: int) -> Place:
        if position >= len(self._text):  # At the end, point just past the last token.
            position = len(self._text.rstrip())
        line = bisect_right(self._line_starts, position) - 1
        return Place(
            self._file.data, line + self._first_line, position - self._line_starts[line] + 1
        )

    def parse_operation(self) -> Operation:
        results = _RESULTS.match(self._text, self.pos)
        start = results.end() if results else self.pos
        if _FOR_JAXLIB.match(self._text, start):
            raise _CustomSyntax(self._place(start))
        op = super().parse_operation()
        if type(op.location) is builtin.UnknownLoc:
            op.location = self._location_at(start)
        for name in _NEWER_PROPERTIES.get(op.name, ()):  # xDSL's ops do not declare them.
            if name in op.properties:
                op.attributes[name] = op.properties.pop(name)
        return op

    def _location_at(self, position: int) -> LocationAttr:
        line = bisect_right(self._line_starts, position) - 1
        return parametrized_attribute(
            builtin.FileLineColLoc,
            filename=self._file,
            line=data_attribute(builtin.IntAttr, line + self._first_line),
            column=data_attribute(builtin.IntAttr, position - self._line_starts[line] + 1),
        )

    def _parse_block_body(self, block: Block) -> None:
        patterns = self._patterns.setdefault(tuple(self._parser_state.dialect_stack), {})
        position = self.pos
        while True:
            found = repeats.LINE.match(self._text, position)
            line = found and repeats.split_line(found["op"], self.ssa_values)
            pattern = line and patterns.get(line.kind)
            if found and line and pattern and (op := self._repeat(found, line, pattern)):
                position = found.end()
            else:
                if position != self.pos:
                    self._resume_from(position)
                if (op := self.parse_optional_operation()) is None:
                    return
                position = self.pos
                if found and line and position == found.end() and repeats.is_pattern(line, op):
                    patterns[line.kind] = op
            append_op(block, op)

    def _repeat(
        self, found: re.Match[str], line: repeats.Line, pattern: Operation
    ) -> Operation | None:
        """Anything unusual about a line, a mistake above all, is left to the parser."""
        name, location = found["result"][1:], None
        is_new = name not in self.ssa_values and name not in self.forward_ssa_references
        if not is_new or len(pattern.results) != int(found["count"] or 1):
            return None
        if line.location:
            self._resume_from(found.end("op") - len(line.location))
            location = self.parse_optional_location()
            if self.pos != found.end():
                return None
        op = repeats.copy_of(pattern, line)
        if op:
            known = location and type(location) is not builtin.UnknownLoc
            op.location = location if location and known else self._location_at(found.start("op"))
            self.ssa_values[name] = tuple(op.results)
            if not name.isdecimal() and SSAValue.is_valid_name(name):
                for result in op.results:
                    result.name_hint = name
        return op

    def parse_optional_region(self, arguments: Any = None) -> Region | None:
        outer = len(self.ssa_values)
        region = self._nested(partial(super().parse_optional_region, arguments))
        while len(self.ssa_values) > outer:
            self.ssa_values.popitem()
        return region

    def _get_op_by_name(self, name: str) -> type[Operation]:
        if name == "arith.constant" and _OF_STRINGS.match(self._text, self.pos):
            from xtac.dialects.typed_constants import StringConstantOp

            return StringConstantOp
        stack = self._parser_state.dialect_stack
        if found := self.ctx.get_optional_op(name, dialect_stack=stack):
            return found
        from difflib import get_close_matches

        dialect = self.ctx.get_optional_dialect(name.partition(".")[0])
        close = (
            get_close_matches(name, [op.name for op in dialect.operations], 1) if dialect else []
        )
        hint = f"; did you mean '{close[0]}'?" if close else ""
        if dialect is None and "." in name:
            hint = "; load its dialect, or pass --allow-unregistered-dialect"
        if name == "HloModule":
            hint = "; this is HLO, and xtac reads StableHLO, as `lower(...).as_text()` prints it"
        start = self._text.rfind(name, 0, self.pos)
        self.raise_error(f"unknown op '{name}'{hint}", start - (self._text[start - 1] == '"'))

    def _remembering(self, pattern: re.Pattern[str], parse: Callable[[], _T]) -> _T:
        found = pattern.match(self._text, self.pos, self.pos + _LONGEST_REMEMBERED)
        if found is None:
            return parse()
        key = (pattern, found[0])
        if key in self._remembered:
            self._resume_from(found.end())
            known: _T = self._remembered[key]
            return known
        parsed = parse()
        if found.end() <= self.pos and not self._text[found.end() : self.pos].strip():
            self._remembered[key] = parsed
        return parsed

    def parse_function_type(self) -> FunctionType:
        return self._remembering(_FUNCTION_TYPE, super().parse_function_type)

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._remembering(_TENSOR_TYPE, self._parse_new_type)

    def _parse_new_type(self) -> TypeAttribute | None:
        type = self._nested(super().parse_optional_type)
        if isinstance(type, builtin.TensorType):
            check_size(type_facts(type).shape)
        return type

    def parse_optional_attribute(self) -> Attribute | None:
        return self._nested(super().parse_optional_attribute)

    def _nested(self, parse: Callable[[], _T]) -> _T:
        if self._depth >= MOST_NESTING:
            self.raise_error(f"regions, attributes and types nest at most {MOST_NESTING} deep")
        self._depth += 1
        try:
            return parse()
        finally:
            self._depth -= 1

    def parse_optional_properties_dict(self) -> dict[str, Attribute]:
        return dict(self._remembering(_PROPERTIES, super().parse_optional_properties_dict))

    def parse_optional_attr_dict(self) -> dict[str, Attribute]:
        return dict(self._remembering(_ATTRIBUTES, super().parse_optional_attr_dict))

    def parse_optional_str_literal(self) -> str | None:
        token = self._parse_optional_token(Kind.STRING_LIT)
        return None if token is None else unquote(token.text)

    def parse_optional_symbol_name(self) -> StringAttr | None:
        token = self._parse_optional_token(Kind.AT_IDENT)
        if token is None:
            return None
        return StringAttr(unquote(token.text[1:]) if token.text[1] == '"' else token.text[1:])

    def _parse_builtin_dense_attr(self) -> Any:
        start = self.pos
        literal = dense.LITERAL.match(self._text, start)
        if literal is None:
            self.raise_error("expected a literal between '<' and '>'")
        self._resume_from(literal.end())
        self.parse_punctuation(":", " after a dense literal")
        type = self.parse_type()
        is_raw48 = type_facts(type).element == dense.INT48 and literal[1].lstrip().startswith('"0x')
        if not (dense.is_supported(type) or is_raw48):
            self._resume_from(start)
            return super()._parse_builtin_dense_attr()
        try:
            elements = (dense.parse_raw_int48 if is_raw48 else dense.parse_dense)(literal[1], type)
        except ValueError as error:
            self.raise_error(str(error), start)
        self._expansion += max(len(elements.data.data) - len(literal[1]), 0)
        if self._expansion > MOST_EXPANSION:
            self.raise_error("repeated values may fill at most 1 GB in one file", start)
        return elements

    def _parse_builtin_dense_resource_attr(self) -> Any:
        """A resource that the file holds becomes an ordinary dense attribute."""
        with self.in_angle_brackets():
            name = self.parse_identifier_or_str_literal()
        self.parse_punctuation(":")
        type = self.parse_type()
        blob = self.metadata.get("dialect_resources", {}).get("builtin", {}).get(name)
        if not isinstance(blob, str) or not dense.is_supported(type):
            if not isinstance(type, builtin.ShapedType):
                self.raise_error(f"a dense resource needs a shaped type; it has {type}")
            return builtin.DenseResourceAttr.from_params(name, type)
        return dense.from_raw(bytes.fromhex(blob[2:])[_RESOURCE_HEADER:], type)

    def _elsewhere(self, position: int, parse: Callable[[], _T]) -> _T:
        back = self.pos
        self._resume_from(position)
        parsed = parse()
        self._resume_from(back)
        return parsed

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The contents of `{-# ... #-}`, which comes after what refers to it."""
        found = _METADATA.search(self._text)
        return self._elsewhere(found.start(), self._parse_metadata) if found else {}

    def _parse_metadata(self) -> dict[str, Any]:
        def entry() -> tuple[str, Any]:
            key = self.parse_identifier_or_str_literal()
            self.parse_punctuation(":")
            inner = self.parse_optional_comma_separated_list(self.Delimiter.BRACES, entry)
            if inner is not None:
                return key, dict(inner)
            flag = self.parse_optional_boolean()
            return key, self.parse_str_literal() if flag is None else flag

        return dict(self.parse_comma_separated_list(self.Delimiter.METADATA_TOKEN, entry))

    @cached_property
    def _alias_positions(self) -> dict[str, int]:
        return {found[1]: found.end() for found in _ALIAS_DEFINITION.finditer(self._text)}

    def _parse_alias_def(self) -> None:
        name = self._current_token.text
        if name not in self._alias_sizes:  # It may have been read ahead of time.
            self.attribute_aliases.pop(name, None)
        start = self.pos
        super()._parse_alias_def()  # type: ignore[no-untyped-call]
        # Aliases of aliases can double at each step, which printing or comparing would pay for.
        used = _ALIAS_USE.findall(self._text, start + len(name), self.pos)
        inner = [self._alias_sizes[other] for other in used if other in self._alias_sizes]
        size = self.pos - start + sum(size for size, _ in inner)
        depth = 1 + max((depth for _, depth in inner), default=0)
        is_location = isinstance(self.attribute_aliases[name], builtin.LocationAttr)
        if inner and size > _LONGEST_ALIAS + len(self._text):
            self.raise_error(f"the alias '{name}' stands for over 16 MB of text", start)
        if depth > MOST_NESTING * (1 + 2 * is_location):  # A call stack is a chain of locations.
            self.raise_error(f"the alias '{name}' is nested too deeply", start)
        self._alias_sizes[name] = (size, depth)

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.kind is Kind.HASH_IDENT:
            self._read_alias_ahead(token.text)
        elif token.text == "fused":
            self._consume_token()
            metadata: Attribute = builtin.NoneAttr()
            if self.parse_optional_punctuation("<"):
                metadata = self.parse_attribute()
                self.parse_punctuation(">")
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return builtin.FusedLoc(builtin.ArrayAttr(parts), metadata)
        elif token.kind is Kind.STRING_LIT and _POSITION.match(self._text, token.span.end):
            return self._parse_position()
        return super()._parse_location()

    def _parse_position(self) -> LocationAttr:
        """It is `"file":1`, `"file":1:2`, `"file":1:2 to :9` or `"file":1:2 to 3:4`."""

        def number() -> builtin.IntAttr:
            self.parse_punctuation(":")
            return builtin.IntAttr(self.parse_integer(False, False))

        file, line = StringAttr(self.parse_str_literal()), number()
        column = number() if self._current_token.kind is Kind.COLON else builtin.IntAttr(0)
        start = builtin.FileLineColLoc(file, line, column)
        if not self.parse_optional_keyword("to"):
            return start
        last = self.parse_optional_integer(False, False)
        end_line = line if last is None else builtin.IntAttr(last)
        return file_range(start, builtin.FileLineColLoc(file, end_line, number()))

    def _read_alias_ahead(self, name: str) -> None:
        """MLIR defines location aliases at the end of a file."""
        if name in self.attribute_aliases or name not in self._alias_positions:
            return
        if name in self._resolving:
            self.raise_error(f"the alias '{name}' refers to itself")
        self._resolving.add(name)
        position = self._alias_positions[name]
        self.attribute_aliases[name] = self._elsewhere(position, self.parse_attribute)


class _TranslationParser(MlirParser):
    """Reads what jaxlib made of a file. The user never sees that text, so no place is in it."""

    def _place(self, position: int) -> Place:
        from xtac.compiler.formats.mlir.custom_syntax import place_in_source

        return place_in_source(self._text, position, self._file.data)

    def _location_at(self, position: int) -> LocationAttr:
        return Place(self._file.data).location()
