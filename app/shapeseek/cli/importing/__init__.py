"""The parts of `shapeseek import`: its targets and its report."""
