"""Our context's growth from one request to the next, beside the provider's, on the corpus."""

from itertools import pairwise

from fold_engine import Answer

SLACK_TOKENS = 300

# Each request that does not track: the end of its log's name, and the seq of its answer.
EXPLAINED = {
    "an edit that hooks ran on": {
        "dc91af04": [1406, 11376, 11496, 11616, 12486, 18336, 20226],
        "1028cb46": [8756, 9306],
        "611a9569": [2006, 3076, 7736, 8396],
        "4d01a85d": [1386, 3656, 6956],
        "0aae4a9f": [236],
    },
    "a command that a hook blocked": {
        "dc91af04": [12096, 13436, 13666, 13896, 14196, 14476, 14636],
        "611a9569": [11206, 12476, 13756],
    },
    "plan mode": {"87862004": [756, 816, 2296, 2326, 2356, 2416, 2576]},
    "the start of the prompt changed": {"dc91af04": [1026], "4b22ad9e": [1006, 1716]},
    "a list of paths": {"c8d9b115": [76]},
    "reasoning that is not logged": {"f981b143": [366], "1813e66c": [426]},
    "reasoning that a new turn drops": {"ff47586e": [2406]},
    "a fork's copy lacks its parent's calls": {"1813e66c": [116, 216, 356]},
    "nothing in the log shows": {
        "105cb6e8": [696, 746],
        "4d01a85d": [12676],
        "87862004": [656],
        "c8d9b115": [126],
    },
}


def explained(path):
    return sorted(seq for logs in EXPLAINED.values() for seq in logs.get(path.stem[-8:], ()))


def growth(events):
    """Each request's seq, our growth and the provider's. Ours leaves out the unlogged part."""
    answers = [e for e in events if isinstance(e, Answer) and e.usage and e.usage.prompt]
    if not any(answer.tokens for answer in answers):
        return []  # Its publisher took out all but the counts.
    return [
        (b.seq, b.surface.node_tokens - a.surface.node_tokens, b.usage.prompt - a.usage.prompt)
        for a, b in pairwise(answers)
    ]


def tracks(ours, theirs):
    """In the same direction, and within a factor of two."""
    low, high = sorted((ours / 2, ours * 2))
    return (ours < 0) == (theirs < 0) and low - SLACK_TOKENS <= theirs <= high + SLACK_TOKENS
