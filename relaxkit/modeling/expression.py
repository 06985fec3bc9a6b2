"""Arrays of real expressions that follow NumPy's rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from scipy import sparse

from relaxkit.errors import ModelError
from relaxkit.linalg.arrays import Bools, Floats, Ints
from relaxkit.linalg.compensated import exactly_divided, exactly_mapped, exactly_merged, exactly_scaled
from relaxkit.linalg.products import mapped, product
from relaxkit.linalg.quadratics import Quadratics, add
from relaxkit.modeling.constraint import Constraint, Relation, matrix_inequality
from relaxkit.modeling.data import FAR, Shape, broadcast_shape, is_complex, numbers, whole_exponent
from relaxkit.modeling.definitions import Operation
from relaxkit.modeling.hidden import Hidden, aligned, defined, degree_of

Operand: TypeAlias = Any
"""An expression, a number, a list, or a NumPy or SciPy sparse array."""

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Base = TypeVar("_Base", bound=Any)


def _or_complex(method: _Method) -> _Method:
    """Leave the operation to `Complex` if the other operand is complex."""

    @wraps(method)
    def operation(self: Expression, other: Operand) -> Any:
        if not is_complex(other):
            return method(self, other)
        from relaxkit.modeling.complex import Complex

        return getattr(Complex.of(self), method.__name__)(other)

    return cast(_Method, operation)


_MOST_EXACT_ENTRIES = 1000
"""A larger matrix makes long linear forms, whose slopes are rounded once. Only their far constants stay exact."""


class Expression:
    """An array whose entries are quadratics in the variables of one model, and in any `hidden` ones.

    `owner` stands for that model, and is None for a constant. `may_cancel` says that the terms of a product may
    be far larger than its value, as in `(t - 1.7e9) ** 2`. Operations then keep their rounding errors as terms.
    """

    __array_ufunc__ = None
    __pandas_priority__ = 5000
    """Above that of a data frame, so that pandas leaves `frame * expression` to us."""
    may_cancel = False
    is_complex = False
    hidden: Hidden | None = None
    square: Expression | None = None
    """The square of an absolute value or a norm, which needs no hidden variable for the root."""

    def __init__(
        self,
        owner: str | None,
        shape: Shape,
        functions: Quadratics,
        may_cancel: bool = False,
        hidden: Hidden | None = None,
    ) -> None:
        self.owner = owner
        self.shape = shape
        self.functions = functions
        self.may_cancel = may_cancel
        self.hidden = hidden

    def _with(self, shape: Shape, functions: Quadratics) -> Expression:
        return Formula(self.owner, shape, functions, self.may_cancel, self.hidden)

    def applied(self, operation: Operation, *others: Expression) -> Expression:
        """Hidden variables for an operation on this array, and on any other of its shape."""
        if not self.size:
            return self
        functions, hidden = defined(operation, (self, *others))
        return Formula(common_owner(self, *others), self.shape, functions, self.may_cancel, hidden)

    def _as_linear(self) -> Expression:
        return self.applied(Operation.EQUAL) if self.functions.left.any() else self

    @property
    def _is_sensitive(self) -> bool:
        """Whether rounding the weights could change the value by much more than its own rounding."""
        return bool(self.may_cancel and self.functions.left.any()) or bool(
            _far_constants(self.functions).any()
        )

    def __array__(self: object, dtype: object = None, copy: object = None) -> np.ndarray[Any, Any]:
        # SciPy hands `sparse @ expression` over to us only if we convert to an object scalar.
        holder = np.empty((), dtype=object)
        holder[()] = self
        return holder

    def __repr__(self) -> str:
        return f"<{form_of(self.functions, self.hidden)} expression of shape {self.shape}>"

    def __bool__(self: object) -> bool:
        raise ModelError("an expression has no truth value")

    def __hash__(self) -> int:
        return id(self)

    @property
    def size(self) -> int:
        return self.functions.count

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def degree(self) -> int:
        return degree_of(self.functions, self.hidden.definitions if self.hidden else ())

    @property
    def _is_constant(self) -> bool:
        return not self.functions.right.any()

    @property
    def real(self) -> Expression:
        return self

    @property
    def imag(self) -> Expression:
        return as_expression(np.zeros(self.shape))

    def conj(self) -> Expression:
        return self

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar expression has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expression]:
        return (self[position] for position in range(len(self)))

    @cached_property
    def positions(self) -> Ints:
        """The number of each entry's function. Rearranging these rearranges the expression."""
        return np.arange(self.size).reshape(self.shape)

    def at_positions(self, positions: Ints) -> Expression:
        if positions.ndim == 0:
            return self._with((), self.functions.at_position(int(positions)))
        return self._with(positions.shape, self.functions.take(positions.ravel()))

    def __getitem__(self, key: Any) -> Expression:
        return self.at_positions(self.positions[key])

    @property
    def T(self) -> Expression:
        return self if self.ndim < 2 else self.at_positions(self.positions.T)

    def reshape(self, *shape: Any) -> Expression:
        return self._with(np.broadcast_to(0, self.size).reshape(*shape).shape, self.functions)

    def ravel(self) -> Expression:
        return self.reshape(-1)

    def sum(self, axis: int | tuple[int, ...] | None = None, *, out: None = None) -> Expression:
        """The sum over the given axes, or over all. `out` is there because `numpy.sum` passes it."""
        axes = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        shape = tuple(length for number, length in enumerate(self.shape) if number not in axes)
        count = math.prod(shape)
        groups = np.zeros(self.size, dtype=np.int64)
        if shape:
            groups.reshape(self.shape)[...] = np.expand_dims(np.arange(count).reshape(shape), tuple(axes))
        return self._with(shape, self.functions.summed(groups, count))

    def mean(self, axis: int | tuple[int, ...] | None = None) -> Expression:
        total = self.sum(axis)
        return total * (total.size / self.size)

    def _broadcast_positions(self, shape: Shape) -> Ints:
        return (self.positions if shape == self.shape else np.broadcast_to(self.positions, shape)).ravel()

    def _broadcast(self, functions: Quadratics, shape: Shape) -> Quadratics:
        if shape == self.shape:
            return functions
        if not len(functions.row):
            return Quadratics.zeros(math.prod(shape))
        return functions.take(self._broadcast_positions(shape))

    @_or_complex
    def __add__(self, other: Operand) -> Expression:
        other = as_expression(other)
        shape = broadcast_shape(self.shape, other.shape)
        (first, second), hidden = aligned(self, other)
        first, second = self._broadcast(first, shape), other._broadcast(second, shape)
        total = add(first, second)
        result = Formula(common_owner(self, other), shape, total, self.may_cancel or other.may_cancel, hidden)
        # A recurrence such as e = e + e / 2 would otherwise double its terms at each step.
        if 4 * min(len(first.row), len(second.row)) > max(len(total.row), 64 * total.count):
            result.functions = exactly_merged(total) if result._is_sensitive else total.merged()
        return result

    __radd__ = __add__

    def __neg__(self) -> Expression:
        return self._with(self.shape, self.functions.scaled(-1.0))

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        linear = self._as_linear()
        size = linear.applied(Operation.MAXIMUM, -linear)
        size.square = linear * linear
        return size

    @_or_complex
    def __sub__(self, other: Operand) -> Expression:
        return self + -as_expression(other)

    def __rsub__(self, other: Operand) -> Expression:
        return (-self).__add__(other)

    def _values(self) -> Floats:
        return self.functions.at(np.ones(self.functions.width)).reshape(self.shape)

    def _times(self, values: Floats) -> Expression:
        return self._rescaled(values, np.multiply, exactly_scaled)

    def _rescaled(self, values: Floats, plainly: np.ufunc, exactly: Callable[..., Quadratics]) -> Expression:
        shape = broadcast_shape(self.shape, values.shape)
        functions = self._broadcast(self.functions, shape)
        by_term = np.broadcast_to(values, shape).ravel()[functions.row] if values.ndim else float(values)
        if self._is_sensitive and (np.abs(np.frexp(values)[0]) != 0.5).any():
            with np.errstate(over="ignore", invalid="ignore"):
                scaled = exactly(functions, by_term)
            # Each rescaling may double the terms, and merging brings them back to two for a monomial.
            is_longer = len(scaled.row) > len(functions.row)
            return self._with(shape, exactly_merged(scaled) if is_longer else scaled)
        weight = plainly(functions.weight, by_term)
        return self._with(shape, functions.with_weights(weight).where(weight != 0))

    @_or_complex
    def __mul__(self, other: Operand) -> Expression:
        if not isinstance(other, Expression):
            return self._times(numbers(other))
        owner = common_owner(self, other)
        if self._is_constant or other._is_constant:
            return other._times(self._values()) if self._is_constant else self._times(other._values())
        shape, linear = broadcast_shape(self.shape, other.shape), self._as_linear()
        (first, second), hidden = aligned(linear, linear if other is self else other._as_linear())
        may_cancel = self.may_cancel or other.may_cancel or _is_uneven(first, second)
        with np.errstate(over="ignore", invalid="ignore"):
            functions = product(
                first,
                self._broadcast_positions(shape),
                second,
                other._broadcast_positions(shape),
                exactly=may_cancel,
            )
        return Formula(owner, shape, functions, may_cancel, hidden)

    __rmul__ = __mul__

    def __pow__(self, exponent: int) -> Expression:
        count = exponent if type(exponent) is int and exponent > 0 else whole_exponent(exponent)
        if self.square is not None and count % 2 == 0:
            return self.square ** (count // 2)
        return power(self, count) if count else as_expression(np.ones(self.shape))

    @_or_complex
    def __truediv__(self, other: Operand) -> Any:
        """Division by numbers gives an expression; division by an expression gives a `Ratio`."""
        if isinstance(other, Expression) and not other._is_constant:
            return Ratio(self, other)
        divisor = other._values() if isinstance(other, Expression) else numbers(other)
        if not divisor.all():
            raise ModelError("division by zero")
        return self._rescaled(divisor, np.divide, exactly_divided)

    def __rtruediv__(self, other: Operand) -> Any:
        return as_expression(other) / self

    @_or_complex
    def __matmul__(self, other: Operand) -> Expression:
        if not isinstance(other, Expression):
            matrix = numbers(other, keep_sparse=True)
            _check_matmul(self.shape, matrix.shape)
            return self.T._premultiplied(matrix.T).T
        _check_matmul(self.shape, other.shape)
        if other.ndim == 1:
            return (self * other).sum(-1)
        return (self.reshape(*self.shape, 1) * other).sum(-2)

    @_or_complex
    def __rmatmul__(self, other: Operand) -> Expression:
        matrix = numbers(other, keep_sparse=True)
        _check_matmul(matrix.shape, self.shape)
        return self._premultiplied(matrix)

    def _premultiplied(self, matrix: Any) -> Expression:
        shape = matrix.shape[:-1] + self.shape[1:]
        if not shape:
            return self._times(matrix).sum()
        matrix = matrix if matrix.ndim == 2 else matrix.reshape(1, -1)
        if self.ndim == 2:
            matrix = sparse.kron(sparse.csr_array(matrix), sparse.eye_array(self.shape[1]), format="csr")
        if not self._is_sensitive:
            return self._with(shape, mapped(matrix, self.functions))
        entries, functions = sparse.coo_array(matrix), self.functions
        listed = entries.row.astype(np.int64), entries.col.astype(np.int64), entries.data
        is_whole = functions.left.any() or entries.nnz <= _MOST_EXACT_ENTRIES
        is_kept = np.full(len(functions.row), True) if is_whole else _far_constants(functions)
        exact = exactly_mapped(listed, matrix.shape[0], functions.where(is_kept))
        return self._with(
            shape, exact if is_kept.all() else add(mapped(matrix, functions.where(~is_kept)), exact)
        )

    def _is(self, relation: Relation) -> Constraint:
        return Constraint(self.owner, self.shape, self.functions, relation, self.hidden)

    def __ge__(self, other: Operand) -> Constraint:
        return (self - as_expression(other))._is(Relation.NONNEGATIVE)

    def __le__(self, other: Operand) -> Constraint:
        return (-self + as_expression(other))._is(Relation.NONNEGATIVE)

    @_or_complex
    def __eq__(self, other: Operand) -> Constraint:  # type: ignore[override]
        return (self - as_expression(other))._is(Relation.ZERO)

    def _unsupported_relation(self: object, other: Operand) -> bool:
        raise ModelError("<, > and != are not constraints: use <=, >= or ==")

    __lt__ = __gt__ = __ne__ = _unsupported_relation

    @_or_complex
    def __rshift__(self, other: Operand) -> Constraint:
        other = as_expression(other)
        if self.shape != other.shape and any(
            len(side.functions.row) and side.ndim < 2 for side in (self, other)
        ):
            raise ModelError(
                "a matrix inequality compares two matrices, or a matrix and 0: write c * np.eye(n)"
            )
        difference = self - other
        return matrix_inequality(
            difference.owner,
            difference.shape,
            difference.functions,
            difference.hidden,
            difference._is_sensitive,
        )

    @_or_complex
    def __lshift__(self, other: Operand) -> Constraint:
        return as_expression(other) >> self

    __rrshift__ = __lshift__
    __rlshift__ = __rshift__


class Formula(Expression):
    """What operations return. No class that has instances may have subclasses: Python would turn `a == b` round
    if b's class were derived from a's, and with it the sign of the multiplier.
    """


class Variable(Expression):
    """An array of decision variables. `index` holds each entry's place in the vector z = (1, x)."""

    def __init__(self, owner: str, name: str, kind: str, index: Ints) -> None:
        flat = index.ravel()
        super().__init__(owner, index.shape, Quadratics.monomials(np.zeros_like(flat), flat))
        self.name = name
        self.kind = kind
        self.index = index

    def __repr__(self) -> str:
        return f"<{self.kind} variable {self.name} of shape {self.shape}>"


class Ratio:
    """One scalar over another that the model keeps positive. It can only be an objective."""

    __array_ufunc__ = None

    def __init__(self, numerator: Expression, denominator: Expression) -> None:
        if numerator.size != 1 or denominator.size != 1:
            raise ModelError(
                f"a ratio takes two scalars, not shapes {numerator.shape} and {denominator.shape}"
            )
        self.owner = common_owner(numerator, denominator)
        self.numerator = numerator
        self.denominator = denominator

    def __mul__(self, number: float) -> Ratio:
        return Ratio(self.numerator * numbers(number), self.denominator)

    def __truediv__(self, number: float) -> Ratio:
        return Ratio(self.numerator / numbers(number), self.denominator)

    def __add__(self, number: float) -> Ratio:
        return Ratio(self.numerator + self.denominator * numbers(number), self.denominator)

    def __neg__(self) -> Ratio:
        return self * -1

    def __sub__(self, number: float) -> Ratio:
        return self + -number

    def __rsub__(self, number: float) -> Ratio:
        return -self + number

    def _not_a_constraint(self, other: Operand) -> bool:
        raise ModelError("a ratio can only be an objective: multiply the constraint by the denominator")

    __rmul__ = __mul__
    __radd__ = __add__
    __le__ = __ge__ = __eq__ = _not_a_constraint


def _far_constants(functions: Quadratics) -> Bools:
    """The constant terms of linear functions that mark an offset or a big-M, at any scale of the row."""
    is_far: Bools = functions.right == 0
    if is_far.any():
        sizes, least = np.abs(functions.weight), np.full(functions.count, np.inf)
        np.minimum.at(least, functions.row[~is_far], sizes[~is_far])
        is_far &= (sizes >= FAR * least.clip(max=1)[functions.row]) & (least < np.inf)[functions.row]
    return is_far


def _is_uneven(*forms: Quadratics) -> bool:
    """Whether all are sums, with weights of several sizes. Weights of one size round alike, and still cancel."""
    return all(len(form.row) > form.count for form in forms) and any(
        np.ptp(np.abs(form.weight)) > 0 for form in forms
    )


def as_expression(operand: Operand) -> Expression:
    if isinstance(operand, Expression):
        return operand
    if hasattr(operand, "as_real"):
        return cast(Expression, operand.as_real())
    values = numbers(operand)
    return Formula(None, values.shape, Quadratics.constants(values.ravel()))


def power(base: _Base, count: int) -> _Base:
    """A positive power, by repeated squaring."""
    if count <= 2:
        return base if count == 1 else cast(_Base, base * base)
    half = power(base, count // 2)
    return cast(_Base, half * half * base if count % 2 else half * half)


def form_of(functions: Quadratics, hidden: Hidden | None) -> str:
    """A word for the kind of these functions."""
    if hidden is not None:
        return "nonlinear" if any(atom.operation for atom in hidden.atoms) else "polynomial"
    return ("constant", "linear", "quadratic")[degree_of(functions, ())]


def common_owner(*parts: Expression) -> str | None:
    owners = {part.owner for part in parts} - {None}
    if len(owners) > 1:
        raise ModelError("this expression mixes variables of two models")
    return owners.pop() if owners else None


def _check_matmul(first: Shape, second: Shape) -> None:
    if not (1 <= len(first) <= 2 and 1 <= len(second) <= 2):
        raise ModelError(f"@ takes vectors and matrices, not shapes {first} and {second}")
    if first[-1] != second[0]:
        raise ModelError(f"shapes {first} and {second} do not match for @")
