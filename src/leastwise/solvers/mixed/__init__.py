"""Linear mixed models, from cross-products alone.

    y = Xβ + Zb + e,    b ~ N(0, σ²Ψ),    e ~ N(0, σ²/w),    so that Var y = σ²V = σ²(1/w + ZΨZ').

Each level of each factor has its own effects, which share that factor's small covariance matrix.
Ψ = ΛΛ' stands for those matrices side by side, and Λ is its `root`. With β and σ² at their best for
a given Λ, minus twice the restricted log likelihood is, but for a constant,

    log|Λ'Z'WZΛ + I| + log|X'V⁻¹X| + (n - p) log r'V⁻¹r,    where r = y - Xβ.

`levels.py` factorises the first matrix, `profile.py` has this deviance and its derivatives, and
`search.py` minimises it.
"""
