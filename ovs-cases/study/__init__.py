"""Times the variants of the switch, and runs Open vSwitch's own tests on them."""
