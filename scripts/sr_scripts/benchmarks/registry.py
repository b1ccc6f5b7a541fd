"""The benchmarks by name, as import paths, so that listing them imports none of them."""

BENCHMARKS = {
    "env": "sr_scripts.benchmarks.environment:benchmark_env",
    "vector": "sr_scripts.benchmarks.environment:benchmark_vector",
    "fill": "sr_scripts.benchmarks.environment:benchmark_fill",
    "reset": "sr_scripts.benchmarks.environment:benchmark_reset",
    "cache": "sr_scripts.benchmarks.environment:benchmark_cache",
    "startup": "sr_scripts.benchmarks.environment:benchmark_startup",
    "upscale": "sr_scripts.benchmarks.inference:benchmark_upscale",
    "route": "sr_scripts.benchmarks.inference:benchmark_route",
    "openvino": "sr_scripts.benchmarks.inference:benchmark_openvino",
    "route-2k": "sr_scripts.benchmarks.inference:benchmark_route_2k",
    "train-zoo": "sr_scripts.benchmarks.training:benchmark_train_zoo",
    "sweep": "sr_scripts.benchmarks.agents:benchmark_sweep",
    "evaluate": "sr_scripts.benchmarks.agents:benchmark_evaluate",
    "dqn-steps": "sr_scripts.benchmarks.agents:benchmark_dqn_steps",
    "dqn": "sr_scripts.benchmarks.agents:benchmark_dqn",
}
"""Each is a function from a `BenchmarkContext` to a list of `Measurement`."""
