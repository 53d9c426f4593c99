"""The stored form of fitted graphical models."""

from bayeskme.storage.schema import Schema

SCHEMAS = (
    # `edges`; `kernels`, by node; `smoothers`, two for each edge; `damping`, `tolerance`,
    # `max_iterations`.
    Schema(
        "FittedBeliefPropagation",
        "graphical.propagation.fitted:FittedBeliefPropagation",
        "edges kernels smoothers damping tolerance max_iterations",
        is_result=True,
    ),
    # `prior`, on the recorded states; `kernel_observation`; `transition` and `sensor`, two links;
    # `tuning`.
    Schema(
        "FittedKernelFilter",
        "graphical.filtering.fitted:FittedKernelFilter",
        "prior kernel_observation transition sensor tuning",
        is_result=True,
    ),
    # `prior`, on the landmark states; `choices`, the actions; for each action, `rewards`,
    # `transitions` and `sensors`; `discount`; `plans`, the value vectors.
    Schema(
        "FittedKernelPOMDP",
        "graphical.pomdp.fitted:FittedKernelPOMDP",
        "prior choices rewards transitions sensors discount plans",
        is_result=True,
    ),
    # `kernel`; `window`; `smoother`; `past` and `future`, each step's canonical features.
    Schema(
        "FittedSpectralHMM",
        "graphical.hmm.fitted:FittedSpectralHMM",
        "kernel window smoother past future",
        is_result=True,
    ),
    # `smoother`, on observations; `slopes` and `offsets`, of each landmark's likelihood ratio;
    # `states`, one for each of the smoother's rows, or null.
    Schema("Sensor", "graphical.pomdp.sensor:Sensor", "smoother slopes offsets states"),
    # A kernel ridge regression's `kernel`, input `rows`, `penalty`, `rank`, and `weights` or null.
    Schema("Smoother", "graphical.smoother:Smoother", "kernel rows penalty rank weights"),
    # Principal components: `kernel` against `landmarks`, times `loadings`.
    Schema(
        "Features", "graphical.filtering.features:PrincipalFeatures", "kernel landmarks loadings"
    ),
    # `smoother`, for the `features` of the `outputs`; `trend`, for the outputs themselves, or
    # null; the trend's `share`.
    Schema("Link", "graphical.filtering.link:Link", "smoother trend outputs features share"),
    # A filter's safeguards: `slack`, `floor`, `pooled`, `penalty`.
    Schema("Tuning", "graphical.filtering.recursion:Safeguards", "slack floor pooled penalty"),
)
