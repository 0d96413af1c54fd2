"""The `tf_type` dialect: TensorFlow's types and attributes."""

from xtac.dialects.open import OpenDialect
from xtac.dialects.tf_type.attributes import FuncAttr, ShapeAttr
from xtac.dialects.tf_type.types import ResourceType, StringType, VariantType

TfType = OpenDialect("tf_type", [], [FuncAttr, ResourceType, ShapeAttr, StringType, VariantType])

__all__ = ["FuncAttr", "ResourceType", "ShapeAttr", "StringType", "TfType", "VariantType"]
