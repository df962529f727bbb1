"""The parts of `State`, by subject. All but `DurableState` are frozen, so a step replaces them."""
