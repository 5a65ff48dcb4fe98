"""Fitting sections into a number of tokens, the more valuable ones first."""

from collections.abc import Callable, Sequence

from attrs import frozen

# Renders itself in at most this many tokens, and gives nothing if it cannot.
Piece = Callable[[int], str]


@frozen
class Section:
    """`pieces` are in order of worth, and `order` gives their indexes as they are to be read.

    It is sure of its `share` of the room, and no piece takes more than `most` tokens.
    """

    heading: str
    pieces: Sequence[Piece]
    share: float
    left_out: Callable[[int], str]
    order: Callable[[int], int] = int
    most: int = 10**9
    joint: str = "\n\n"

    def within(self, tokens: int) -> str:
        """It says how many pieces it leaves out."""
        if not self.pieces:
            return ""
        top, texts = f"## {self.heading}\n\n", list[str]()
        room = tokens - tokens_of(f"{top}{self.left_out(len(self.pieces))}\n\n\n\n")
        for piece in self.pieces:
            if not (text := piece(min(room - 1, self.most))):
                break
            texts.append(text)
            room -= tokens_of(text + self.joint)
        body = self.joint.join(texts[n] for n in sorted(range(len(texts)), key=self.order))
        rest = self.left_out(len(self.pieces) - len(texts))
        return top + "\n\n".join(filter(None, (body, rest))) + "\n\n"


def tokens_of(text: str) -> int:
    """An estimate. Outside ASCII, a character is about one token."""
    plain = len(text.encode("ascii", "ignore"))
    return -(-plain // 4) + len(text) - plain


def fitted(sections: Sequence[Section], tokens: int) -> str:
    """Each first gets its share. What is left goes to those that want more, in their order."""
    least = [section.within(0) for section in sections]
    spare = tokens - sum(map(tokens_of, least))
    texts = [
        section.within(tokens_of(text) + int(spare * section.share))
        for section, text in zip(sections, least, strict=True)
    ]
    for index, section in enumerate(sections):
        left = tokens - sum(map(tokens_of, texts))
        texts[index] = section.within(tokens_of(texts[index]) + left) if left > 0 else texts[index]
    return "".join(texts)


def clipped(text: str, tokens: int, frame: Callable[[str], str], least_chars: int = 80) -> str:
    """The framed text, with as much of its middle left out as it takes."""
    keep = min(len(text), 4 * max(0, tokens))
    while True:
        short = text
        if keep < len(text):
            head, gap = 2 * keep // 3, f"[… {len(text) - keep:,} characters left out …]"
            short = f"{text[:head]}\n{gap}\n{text[len(text) - keep + head :]}"
        if (size := tokens_of(framed := frame(short))) <= tokens:
            return framed
        if (keep := min(keep - 4, keep * tokens // size)) < least_chars:
            return ""
