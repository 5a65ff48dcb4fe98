"""Finding keys, tokens and passwords in text: by their own shape, their name, or their place."""

from fold_projections.secrets.detect import find_secrets
from fold_projections.secrets.values import Secret

__all__ = ["Secret", "find_secrets"]
