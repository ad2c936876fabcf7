# Builds ovs-vswitchd in the current directory, against the libraries of an unmodified build.
#
#   UPSTREAM    holds that build's src/ and build/
#   TREE        holds the ofproto/ and vswitchd/ to compile: the same src/, or a patched copy
#   OVS_FLAGS   how to compile them
#   GLUE        more sources, which are callfold's own; GLUE_FLAGS compiles them
#   OBJECTS     where `make objects` was run, if not here

OBJECTS ?= .
SOURCES := $(filter-out $(GLUE),$(wildcard $(TREE)/ofproto/*.c $(TREE)/vswitchd/*.c))
objects_in = $(addprefix $(1)/,$(notdir $(2:.c=.o)))

ARCHIVES := $(addprefix $(UPSTREAM)/build/lib/.libs/,libsflow.a libopenvswitch.a) \
            $(wildcard $(UPSTREAM)/build/lib/.libs/libopenvswitchavx512.a)
SYSTEM_LIBS := $(shell sed -n 's/^LIBS = //p' $(UPSTREAM)/build/Makefile)

vpath %.c $(sort $(dir $(SOURCES) $(GLUE)))

ovs-vswitchd: $(call objects_in,$(OBJECTS),$(SOURCES)) $(call objects_in,.,$(GLUE))
	$(CC) -o $@ $^ -Wl,--start-group $(ARCHIVES) -Wl,--end-group $(SGX_LDFLAGS) $(SYSTEM_LIBS)

.PHONY: objects
objects: $(call objects_in,.,$(SOURCES))

FLAGS = $(OVS_FLAGS)
$(call objects_in,.,$(GLUE)): FLAGS = $(GLUE_FLAGS)

%.o: %.c
	$(CC) $(FLAGS) -c -o $@ $<
