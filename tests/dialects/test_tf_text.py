"""Tables and the ops on text. The conformance tests compare them with TensorFlow."""

import numpy as np
import pytest

from support.tf_files import I32, STRING, texts
from xtac.dialects.tf.kernels import strings, tables, tokens
from xtac.dialects.tf.kernels.fingerprint import sip_hash
from xtac.dialects.tf.kernels.store import Variable, storing
from xtac.dialects.tf.kernels.tensor import constant

TABLE = tables.Table("t", STRING, I32, (), is_mutable=False)


def lists(tensors):
    return [x.known().tolist() for x in tensors]


def text(data):
    return constant(np.array(data, object))


def test_sip_hash_gives_the_value_in_its_paper():
    assert sip_hash(bytes(range(15)), 0x0706050403020100, 0x0F0E0D0C0B0A0908) == 0xA129CA6149BE45E5


def test_splitting_gives_a_sparse_matrix():
    found = lists(tokens.split(constant(texts(" a  b", "", "c")), text(b"")))
    assert found == [[[0, 0], [0, 1], [2, 0]], [b"a", b"b", b"c"], [3, 2]]
    found = lists(tokens.split_at_any(constant(texts("a]^b")), text(b"^]"), skip_empty=False))
    assert found[1] == [b"a", b"", b"b"]


def test_n_grams_stay_within_their_rows():
    options = {"separator": "_", "left_pad": "<", "right_pad": ">", "pad_width": -1}
    words, splits = constant(texts("a", "b", "c")), constant([0, 2, 3])
    found = tokens.n_grams(
        words, splits, ngram_widths=[2], preserve_short_sequences=False, **options
    )
    assert lists(found) == [[b"<_a", b"a_b", b"b_>", b"<_c", b"c_>"], [0, 3, 5]]


@pytest.mark.parametrize(
    ("given", "pattern", "rewrite", "expected"),
    [
        ("¿qué?", "[?¿]", r" \0 ", " ¿ qué ? "),
        ("a¿b£", "[^a-z¿]", "", "a¿b"),
        ("a1, é!", r"\pP|[[:digit:]]", r"\\", "a\\\\ é\\"),
        ("é", "", "-", "-é-"),
        ("baac", "a*", "-", "-b-c-"),
        ("a\n", "a$", "", "a\n"),
        ("ac", "(a)|(c)", r"\2\10", "a0c0"),
    ],
)
def test_patterns_mean_what_they_do_to_re2(given, pattern, rewrite, expected):
    found = strings.regex_replace(text(given.encode()), pattern=pattern, rewrite=rewrite)
    assert found.known().item().decode() == expected


@pytest.mark.parametrize(("pattern", "rewrite"), [("(?=a)", ""), ("a", r"\1"), ("a", "\\")])
def test_a_bad_pattern_or_rewrite_is_an_error(pattern, rewrite):
    with pytest.raises(ValueError, match=r"the pattern is invalid|needs a group's number"):
        strings.regex_replace(text(b"a"), pattern=pattern, rewrite=rewrite)


def test_a_large_integer_is_printed_whole():
    assert strings.summary(np.int64([2**40, 1])) == "[1099511627776 1]"


def test_a_constant_table_needs_one_value_for_each_key():
    with storing({}):
        with pytest.raises(ValueError, match="is read before it is initialized"):
            tables.size(TABLE)
        with pytest.raises(ValueError, match="gets two values for b'a'"):
            TABLE.write(texts("a", "a"), np.int32([1, 2]))
        TABLE.write(texts("a", "a"), np.int32([1, 1]))
        assert tables.size(TABLE).item() == 1
        with pytest.raises(ValueError, match="already has other entries"):
            TABLE.write(texts("b"), np.int32([1]))


@pytest.mark.parametrize("contents", [b"a\t1\n\nb\t2", b"a\t1\nb", b"a\t1\nb\tx"])
def test_a_bad_line_of_a_vocabulary_is_named(contents):
    files = {Variable("file:words"): constant(np.frombuffer(contents, np.uint8))}
    with storing(files), pytest.raises(ValueError, match="line 2 of words is no entry"):
        tables.initialize_from_text(TABLE, text(b"words"), key_index=0, value_index=1)
