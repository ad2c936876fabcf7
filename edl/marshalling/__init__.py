"""Works out where each argument lies in a call's marshalling struct."""
