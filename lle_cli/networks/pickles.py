"""Check from its opcodes alone that a pickle is cheap to load and to traverse."""

import pickletools
from dataclasses import dataclass
from io import BytesIO
from pickle import UnpicklingError

from lle_cli.errors import DataError
from lle_cli.networks.limits import ExpansionBudget

_MAX_DEPTH = 100
_MUTATING_OPCODES = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD"}


@dataclass(slots=True)
class _Node:
    """An object on the unpickler's stack."""

    size: int = 1
    """In bytes, approximately, with each reference to a shared object counted as a copy."""
    depth: int = 0
    is_shared: bool = False


def check_pickle(stream: BytesIO, budget: ExpansionBudget) -> None:
    """Scan one pickle and rewind `stream`. References to shared objects consume `budget`.

    Forty dicts that each refer twice to the previous one take 600 bytes, and have 2**40 leaves.
    """
    start_offset = stream.tell()
    stack: list[_Node] = []
    marks: list[int] = []
    memo: dict[object, _Node] = {}
    for index, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if opcode.name == "MARK":
            marks.append(len(stack))
        elif opcode.name == "MEMOIZE":
            memo[len(memo)] = stack[-1]
        elif opcode.name.endswith("PUT"):
            # The C unpickler allocates its memo as an array up to this index.
            if not isinstance(argument, int) or argument > index:
                raise UnpicklingError(f"memo index {argument!r} is out of range")
            memo[argument] = stack[-1]
        elif opcode.name.endswith("GET"):
            stack.append(node := memo[argument])
            node.is_shared = True
            budget.consume_bytes(node.size, "its shared objects")
        elif opcode.name in ("DUP", "POP", "POP_MARK"):  # Python writes them only for cycles.
            raise UnpicklingError(f"unexpected opcode {opcode.name}")
        elif opcode.stack_after:
            if pickletools.markobject in opcode.stack_before:
                first_index = marks.pop() - opcode.stack_before.index(pickletools.markobject)
            else:
                first_index = len(stack) - len(opcode.stack_before)
            operands = stack[first_index:]
            node = operands.pop(0) if opcode.name in _MUTATING_OPCODES else _Node()
            if node.is_shared:  # Its earlier references were charged too little.
                raise DataError("contains an object that refers to itself")
            node.size += _measure_argument(argument) + sum(child.size for child in operands)
            node.depth = max([node.depth, *(child.depth + 1 for child in operands)])
            if node.depth > _MAX_DEPTH:
                raise DataError(f"its objects are nested more than {_MAX_DEPTH} levels deep")
            stack[first_index:] = [node]
    stream.seek(start_offset)


def _measure_argument(argument: object) -> int:
    if isinstance(argument, int):
        return argument.bit_length() // 8
    return len(argument) if isinstance(argument, str | bytes | bytearray) else 0
