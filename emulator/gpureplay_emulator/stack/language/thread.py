"""What a kernel sees: its thread, with loops and branches, and its workgroup."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias, overload

from gpureplay_emulator.stack.language.elements import ELEMENTS
from gpureplay_emulator.stack.language.pointer import Place, Pointer
from gpureplay_emulator.stack.language.program import If, KernelError, Op, Space
from gpureplay_emulator.stack.language.trace import Trace
from gpureplay_emulator.stack.language.values import Bool, Float, Int, V, Variable, type_of

MAX_SHARED_SIZE = 16 << 10

Ids: TypeAlias = tuple[Int, ...]


class Thread:
    """One thread of a launch. `x`, `y` and `z` are its place in the grid."""

    def __init__(self, trace: Trace, ids: Ids, workgroup: tuple[Ids, Ids] | None = None) -> None:
        self._trace = trace
        self._workgroup = workgroup
        self.x, self.y, self.z = ids

    @property
    def group(self) -> Ids:
        """Its workgroup's place among the others, on three axes."""
        return self._in_workgroup()[0]

    @property
    def local(self) -> Ids:
        """Its place in its workgroup, on three axes."""
        return self._in_workgroup()[1]

    def shared(self, count: int, dtype: str = "float32") -> Pointer[Any]:
        """Memory for `count` elements, which the workgroup's threads have in common."""
        self._in_workgroup()
        if dtype not in ELEMENTS or not isinstance(count, int) or count < 1:
            raise KernelError(f"shared() takes a positive count, and one of {', '.join(ELEMENTS)}")
        start = self._trace.shared_size
        self._trace.shared_size += -(-count * ELEMENTS[dtype].size // 16) * 16
        if self._trace.shared_size > MAX_SHARED_SIZE:
            raise KernelError(f"a workgroup can share {MAX_SHARED_SIZE:,} bytes at most")
        return Pointer(self._trace, Place(Space.WORKGROUP, start=start), dtype)

    def barrier(self) -> None:
        """Wait until every thread of the workgroup is here, and has finished its stores."""
        self._in_workgroup()
        self._trace.perform(Op.BARRIER, results=0)

    @overload
    def variable(self, initial: bool) -> Variable[Bool]: ...  # type: ignore[overload-overlap]

    @overload
    def variable(self, initial: int) -> Variable[Int]: ...

    @overload
    def variable(self, initial: float) -> Variable[Float]: ...

    @overload
    def variable(self, initial: V) -> Variable[V]: ...

    def variable(self, initial: object) -> Variable[Any]:
        return Variable(type_of(initial)._of(self._trace, initial))

    @contextmanager
    def when(self, condition: Bool | bool) -> Iterator[None]:
        """Run the block only in threads where the condition holds."""
        branch = If(Bool._of(self._trace, condition)._name)
        self._trace.require(branch.condition)
        self._trace.statements.append(branch)
        with self._trace.scope(branch.then):
            yield

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Run the block in the threads that skipped the `when` just before it."""
        branch = next(reversed(self._trace.statements), None)
        if not isinstance(branch, If) or branch.otherwise:
            raise KernelError("otherwise() must come straight after a when()")
        with self._trace.scope(branch.otherwise):
            yield

    @contextmanager
    def repeat_while(self, condition: Callable[[], Bool]) -> Iterator[None]:
        """Run the block for as long as the condition holds, which is tested first."""
        with self.when(condition()), self._loop(condition):
            yield

    def range(
        self, first: Int | int, last: Int | int | None = None, step: int = 1
    ) -> Iterator[Int]:
        """Like Python's `range`, for a loop that runs on the GPU and is not unrolled."""
        if not isinstance(step, int) or not step:
            raise KernelError("the step of a range() must be a Python integer other than 0")
        start, stop = (
            Int._of(self._trace, n) for n in ((0, first) if last is None else (first, last))
        )

        def before_stop(index: Int) -> Bool:
            return index < stop if step > 0 else index > stop

        if before_stop(start)._known and before_stop(start + step)._known is False:
            yield start
            return
        counter = Variable(start)
        bounds = (start._low, stop._high - 1) if step > 0 else (stop._low + 1, start._high)
        with self.when(before_stop(start)), self._loop(lambda: before_stop(counter.value)):
            index = start._within(counter.value._name, bounds)
            yield index
            counter.value = index + step

    def _loop(self, again: Callable[[], Bool]) -> AbstractContextManager[None]:
        return self._trace.loop(lambda: Bool._of(self._trace, again())._name)

    def _in_workgroup(self) -> tuple[Ids, Ids]:
        if self._workgroup is None:
            raise KernelError("it uses its workgroup; launch it on Workgroups(count, size)")
        return self._workgroup


def is_certain(condition: Bool | bool) -> bool:
    """Whether it is known to hold in every thread, before the kernel runs."""
    return condition if isinstance(condition, bool) else bool(condition._known)


def number_of(thread: Thread, dtype: str, number: float) -> Any:
    """A constant of the kind that such a tensor's elements are."""
    kind = ELEMENTS[dtype].kind
    return kind._of(thread._trace, bool(number) if kind is Bool else number)
