"""The `tf_type` dialect: TensorFlow's types and attributes."""

from xdsl.ir import Dialect

from xtac.dialects.tf_type.types import ResourceType, StringType, VariantType

TfType = Dialect("tf_type", [], [ResourceType, StringType, VariantType])

__all__ = ["ResourceType", "StringType", "TfType", "VariantType"]
