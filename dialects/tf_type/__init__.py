"""The `tf_type` dialect: TensorFlow's types and attributes."""

from xtac.dialects.open import OpenDialect
from xtac.dialects.tf_type.types import ResourceType, StringType, VariantType

TfType = OpenDialect("tf_type", [], [ResourceType, StringType, VariantType])

__all__ = ["ResourceType", "StringType", "TfType", "VariantType"]
