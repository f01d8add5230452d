"""One module of routes for each resource. A route function's name is its public operation id."""
