"""The proof that every bound ends in. It imports nothing that presolves, lifts or solves.

A certificate is a list of steps, and each step turns `Facts` into stronger ones or raises. Read in this order:

    facts       what is known, and the replay of a certificate
    rewriting   steps that restate the program: centring, squares, signs and idle directions
    intervals   steps that reason on the box: narrowing, and the bound term by term
    frame       the coordinates in which a relaxation is written
    rules       the inequalities that a certificate may use
    lagrangian  the step that turns multipliers into a bound
    exactness   its argument for scalars without bounds
    grounding   a form of that step for spins, whose errors vanish where all spins agree
    ellipsoid   the step that boxes the variables under a cutoff
    branch      proof by cases: a tree of boxes, and a mirror symmetry
    lattice     the step that rounds a bound up to a value that the cost can take
    definite    the proof that a matrix is semidefinite
"""
