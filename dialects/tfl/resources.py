"""Variables, hash tables and random numbers, and the text ops that go with the tables."""

from xtac.dialects.tfl import options as o
from xtac.dialects.tfl.op import LiteOp, Operand, Result, op_traits


class Stateful(LiteOp):
    """It reads or changes something that outlives a call, so its order matters."""

    traits = op_traits()


class VarHandleOp(Stateful, op="var_handle", table="VarHandle"):
    output = Result()
    container = o.text().optional()
    shared_name = o.text().optional()


class ReadVariableOp(Stateful, op="read_variable", table="ReadVariable"):
    resource_id = Operand()
    output = Result()


class AssignVariableOp(Stateful, op="assign_variable", table="AssignVariable"):
    resource_id = Operand()
    value = Operand()


class HashtableOp(Stateful, op="hashtable", table="Hashtable"):
    output = Result()
    table_id = o.integer()
    key_dtype = o.kind()
    value_dtype = o.kind()


class HashtableFindOp(Stateful, op="hashtable_find", table="HashtableFind"):
    hash_table = Operand()
    keys = Operand()
    default_value = Operand()
    output = Result()


class HashtableImportOp(Stateful, op="hashtable_import", table="HashtableImport"):
    hash_table = Operand()
    keys = Operand()
    values = Operand()


class HashtableSizeOp(Stateful, op="hashtable_size", table="HashtableSize"):
    hash_table = Operand()
    output = Result()


class HashtableLookupOp(LiteOp, op="hashtable_lookup"):
    lookup = Operand()
    keys = Operand()
    values = Operand()
    output = Result()
    hits = Result()


class LSHProjectionOp(LiteOp, op="lsh_projection", table="LSHProjection"):
    hash = Operand()
    input = Operand()
    weight = Operand(optional=True)
    output = Result()
    type = o.choice("UNKNOWN", "SPARSE", "DENSE")


class SkipGramOp(LiteOp, op="skip_gram", table="SkipGram"):
    input = Operand()
    output = Result()
    ngram_size = o.integer()
    max_skip_size = o.integer()
    include_all_ngrams = o.boolean()


class Random(Stateful, table="Random"):
    output = Result()
    seed = o.integer(wire="q").optional()
    seed2 = o.integer(wire="q").optional()


class RandomUniformOp(Random, op="random_uniform"):
    shape = Operand()


class RandomStandardNormalOp(Random, op="random_standard_normal"):
    shape = Operand()


class MultinomialOp(Random, op="multinomial"):
    logits = Operand()
    num_samples = Operand()
