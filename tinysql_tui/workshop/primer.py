"""All the torch that the exercises need, for someone who knows only Python."""

OPENING = (
    "Torch is a library for sums on tensors. A tensor is a list of numbers, or a list of such"
    " lists, and so on. Each level of nesting is an axis: 0 is the outermost, and -1 the innermost."
)
GIVEN = "x = torch.tensor([[1., 2], [3, 4]])"
# What to write, what it gives, and what that is.
IDIOMS = [
    ("x.shape", "[2, 2]", "how long each axis is"),
    ("x[1]", "[3, 4]", "a row, as in a list"),
    ("x[:, 1:]", "[[2], [4]]", "a slice of each row"),
    ("x[torch.tensor([1, 1])]", "[[3, 4], [3, 4]]", "a row for each number"),
    ("x[torch.arange(2), [1, 0]]", "[2, 3]", "x[0][1] and x[1][0]"),
    ("x[x > 2]", "[3, 4]", "those where a test holds"),
    ("x * x", "[[1, 4], [9, 16]]", "number by number, like + - /"),
    ("x + x[0]", "[[2, 4], [4, 6]]", "the smaller is used for each row"),
    ("x[0] @ x[1]", "11", "the dot product: 1×3 + 2×4"),
    ("x @ x", "[[7, 10], [15, 22]]", "each row's dot product with each column"),
    ("x.transpose(-2, -1)", "[[1, 3], [2, 4]]", "two axes swapped"),
    ("x.reshape(1, 4)", "[[1, 2, 3, 4]]", "the same numbers in another shape"),
    ("x.sum(-1)", "[3, 7]", "along an axis, like mean and amax"),
    ("x.amax(-1, keepdim=True)", "[[2], [4]]", "each row's highest, still as rows"),
    ("(x - 2).relu()", "[[0, 0], [1, 2]]", "each on its own, like exp, log, sqrt"),
    ("x.triu(0)", "[[1, 2], [0, 4]]", "the diagonal, and above it"),
    ("x.triu(1)", "[[0, 2], [0, 0]]", "from 1 above the diagonal"),
    ("x.masked_fill(x > 2, 9)", "[[1, 2], [9, 9]]", "9 where the test holds"),
    ("x[1].cumsum(0)", "[3, 7]", "a running total"),
    ("(-x[0]).argsort()", "[1, 0]", "the places that would sort it"),
    ("x[0].detach()", "[1, 2]", "the same, with no gradient through it"),
]
