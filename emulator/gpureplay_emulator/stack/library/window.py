"""How the window of a convolution or a pool moves along each axis."""

from attrs import frozen


@frozen
class Slide:
    size: int
    """Of the input, without padding."""
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    round_up: bool = False
    """Keep a last window that sticks out of the padding, if it starts inside the input."""

    def __attrs_post_init__(self) -> None:
        if min(self.taps, self.stride, self.dilation) < 1 or min(self.before, self.after) < 0:
            raise ValueError("its window needs positive sizes and strides, and no negative padding")
        if self.positions < 1:
            raise ValueError(f"a window of {self.span} does not fit an axis of {self.padded}")

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        return self.before + self.size + self.after

    @property
    def positions(self) -> int:
        whole, rest = divmod(self.padded - self.span, self.stride)
        extra = self.round_up and rest and (whole + 1) * self.stride < self.before + self.size
        return whole + 1 + bool(extra)
