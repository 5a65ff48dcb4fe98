"""Finding keys, tokens and passwords in text: by their own shape, their name, or their place."""

from fold_projections.secrets.detect import MASK, find_secrets, masked
from fold_projections.secrets.values import Secret

__all__ = ["MASK", "Secret", "find_secrets", "masked"]
