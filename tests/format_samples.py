"""One small file in each text format, and a way to compare what was read."""

import numpy as np
from scipy import sparse

from relaxkit.formats import read

SAMPLES = {
    "square.txt": "4 4\n1 2 3\n2 3 -2\n3 4 1.5\n1 4 7\n",
    "small.sparse": "3 4\n1 1 -5\n1 2 2\n2 3 -4\n3 3 1\n",
    "box.in": "2\n1 -3\n4 -6\n-6 2\n",
    "small.qubo": "c three bits\np qubo 0 3 2 2\n0 0 -5\n2 2 1\nc couplers\n0 1 2\n1 2 -4\n",
    "spins.coo": "# vartype=SPIN\n0 0 -5\n0 1 2\n1 2 -4\n2 2 1\n",
    "bqp.txt": "1\n3 3\n1 1 5\n1 2 -2\n2 3 4\n",
    "three.dat": "3\n\n0 1 2\n3 0 4\n5 6 7\n\n2 9 0\n1 0 8\n4 3 0\n",
    "cones.cbf": """\
# Every kind of section
VER
3

OBJSENSE
MAX

PSDVAR
1
2
VAR
3 1
Q 3
INT
1
0
PSDCON
1
2
CON
4 2
L- 1
QR 3
OBJFCOORD
1
0 1 0 3.0
OBJACOORD
1
0 2.0
OBJBCOORD
0.5
FCOORD
1
2 0 0 0 1.0
ACOORD
2
0 2 1.0
1 1 1.0
BCOORD
2
0 -1.0
3 1.0
HCOORD
1
0 0 0 0 1.0
DCOORD
2
0 1 0 1.0
0 1 1 1.0
""",
    "two.dat-s": """\
"A diagonal block and a full one
2 = mDIM
2 = nBLOCK
(-2, 2) = bLOCKsTRUCT
{10.0, 20.0}
0 1 1 1 1.0
0 1 2 2 2.0
0 2 1 1 3.0
0 2 2 2 4.0
1 1 1 1 1.0
1 1 2 2 1.0
2 1 2 2 1.0
2 2 1 1 5.0
2 2 1 2 2.0
2 2 2 2 6.0
""",
    "mixed.qplib": """\
mixed
QGQ
maximize
3 # variables
2 # constraints
2 # quadratic terms
1 1 2.0
3 1 -6.0
1.0 # default linear term
2
1 2.0
3 -1.0
7.0 # constant
1
2 3 1 2.0
4
1 1 1.0
1 2 1.0
1 3 1.0
2 2 1.0
1.79769313486232E+308 # infinity
-1.79769313486232E+308
1
1 1.0
1.79769313486232E+308
1
2 2.0
0.0 default lower bound
1
1 -1.0
4.0 default upper bound
1
3 3.0
0 # default type
2
2 2
3 1
0.0
0
0.0
0
0.0
0
0
0
""",
    "mixed.lp": """\
Maximize
 obj: 2 a + b - c + [ 2 a^2 - 6 a * c ] / 2 + 7
Subject To
 sum: a + b + c >= 1
 cap: b + [ a * c ] <= 2
Bounds
 -1 <= a <= 4
 c <= 3
Binaries
 b
Generals
 c
End
""",
    "mixed.mps": """\
NAME mixed
OBJSENSE
    MAX
ROWS
 N  obj
 G  sum
 L  cap
COLUMNS
    a  obj 2  sum 1
    m  'MARKER'  'INTORG'
    b  sum 1  obj 1
    b  cap 1
    c  obj -1  sum 1
    m  'MARKER'  'INTEND'
RHS
    rhs  obj -7  sum 1
    rhs  cap 2
BOUNDS
 LO bnd  a -1
 UP bnd  a 4
 UP bnd  b 1
 UP bnd  c 3
QSECTION obj
    a  a 2
    a  c -3
QCMATRIX cap
    a  c 0.5
    c  a 0.5
ENDATA
""",
    "kite.graph": "% weights on edges\n5 4 1\n2 3 3 1\n1 3 3 2\n1 1 2 2 4 5\n3 5\n\n",
    "kite.mtx": "%%MatrixMarket matrix coordinate real symmetric\n5 5 4\n2 1 3\n3 1 1\n3 2 2\n4 3 5\n",
    "kite.gml": "graph [\n"
    + "".join(f'node [ id {node} label "n{node}" ]\n' for node in range(5))
    + "".join(
        f"edge [ source {i} target {j} weight {w} ]\n"
        for i, j, w in [(0, 1, 3), (0, 2, 1), (1, 2, 2), (2, 3, 5)]
    )
    + "]\n",
    "kite.col": "c größer\np edge 5 4\ne 1 2 3\ne 1 3 1\ne 2 3 2\ne 3 4 5\n",
    "kite.net": '*Vertices 5\n1 "a b"\n2 é\n*Edges\n1 2 3\n1 3 1\n2 3 2\n3 4 5\n',
    "kite.lgl": "# a\nb 3\nc 1\n# b\nc 2\n# c\nd 5\n# e\n",
    "path.adjlist": "# a star\na b\nb c d\ne\n",
    "path.graphml": '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    '<key id="w" for="edge" attr.name="weight" attr.type="double"><default>4</default></key>\n'
    '<graph edgedefault="undirected"><node id="a"/><node id="b"/><node id="c"/>\n'
    '<edge source="a" target="b"><data key="w">2</data></edge><edge source="b" target="c"/>\n'
    "</graph></graphml>\n",
    "kite.edges": "# who knows whom\nann bob 3\nann cy 1\nbob cy 2\ncy di 5\n",
    "plants.csv": "id,height,mass,kind\np1,1.5,20,fern\np2,2.25,-30,\np3,0.5,1400,moss\np4,3,7.5,fern\n",
    "plants.svm": "+1 1:1.5 2:20\n0 1:2.25 2:-30\n-1 1:0.5 2:1400\n+1 1:3 2:7.5\n",
}


def objective(model, x):
    program = model.compile()
    return program.sign * program.cost_at(np.array([1.0, *x]))


def feasible(model, x):
    return model.compile().is_feasible(np.array([1.0, *x]))


def content(path, format=None):
    """What `read` gives, as plain lists. A model is told by its domains and its values at a random point."""
    result = read(path, format)
    if sparse.issparse(result):
        return result.shape, sorted(result.todok().items())
    if isinstance(result, tuple):
        return [np.asarray(part).astype(str).tolist() for part in result]
    program = result.compile()
    # The point has few binary digits, so that the order of a sum does not show.
    values = program.functions.at(np.random.default_rng(0).integers(1024, 2048, program.width) / 1024)
    return program.sense, [part.tolist() for part in (program.lower, program.upper, program.step, values)]
