"""The `tf` dialect: TensorFlow's ops."""

from xtac.dialects.open import OpenDialect

TF = OpenDialect("tf")
