name: laplace
_target_: laplace_guide.laplace
_partial_: true  # the function is called later, with a model
initial_scale: 0.1
