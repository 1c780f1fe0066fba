"""Read the premultiplied alpha flag of a JPEG XL codestream (ISO/IEC 18181-1).

`imagecodecs.jpegxl_info` does not report it, and `jpegxl_decode` returns the colours as stored.
"""

HEADER_SIZE = 4096
"""An upper bound on the number of bytes before the flag."""


class _BitReader:
    """Reads fields from the least significant bit up."""

    def __init__(self, data: bytes) -> None:
        self._value = int.from_bytes(data, "little")

    def read_bits(self, count: int = 1) -> int:
        self._value, field = divmod(self._value, 1 << count)
        return field

    def read_u32(self, *choices: tuple[int, int]) -> int:
        """Read two bits that select one of four (offset, bit count) `choices`, then the value."""
        offset, bit_count = choices[self.read_bits(2)]
        return offset + self.read_bits(bit_count)

    def skip_u32(self, *bit_counts: int) -> None:
        self.read_bits(bit_counts[self.read_bits(2)])


def is_premultiplied(codestream: bytes) -> bool:
    """Return the flag of a valid `codestream` that has one frame and alpha as its extra channel."""
    reader = _BitReader(codestream[2:HEADER_SIZE])
    _skip_size(reader)
    reader.read_bits()  # all_default, which is 0 if there is an extra channel.
    if reader.read_bits():  # extra_fields.
        reader.read_bits(3)  # orientation.
        if reader.read_bits():  # have_intrinsic_size.
            _skip_size(reader)
        if reader.read_bits():  # have_preview.
            _skip_size(reader, is_preview=True)
        reader.read_bits()  # have_animation.
    _skip_bit_depth(reader)
    reader.read_bits()  # modular_16bit_buffers.
    reader.skip_u32(0, 0, 4, 12)  # num_extra_channels.
    if reader.read_bits():  # The channel has the defaults, which are straight alpha.
        return False
    reader.skip_u32(0, 0, 4, 6)  # type.
    _skip_bit_depth(reader)
    reader.skip_u32(0, 0, 0, 3)  # dim_shift.
    reader.read_bits(8 * reader.read_u32((0, 0), (0, 4), (16, 5), (48, 10)))  # name.
    return bool(reader.read_bits())


def _skip_size(reader: _BitReader, *, is_preview: bool = False) -> None:
    is_in_blocks = reader.read_bits()

    def skip_dimension() -> None:
        if is_preview:
            reader.skip_u32(*((0, 0, 5, 9) if is_in_blocks else (6, 8, 10, 12)))
        elif is_in_blocks:
            reader.read_bits(5)
        else:
            reader.skip_u32(9, 13, 18, 30)

    skip_dimension()
    if not reader.read_bits(3):  # Without an aspect ratio, the width follows.
        skip_dimension()


def _skip_bit_depth(reader: _BitReader) -> None:
    is_float = reader.read_bits()
    reader.skip_u32(0, 0, 0, 6)
    reader.read_bits(4 * is_float)  # The number of exponent bits.
