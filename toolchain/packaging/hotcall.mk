# Links the HotCall runtime into a project whose Makefile uses the variables of Intel's samples.
# Include it as the Makefile's last line. If the program and the enclave have a Makefile each,
# include it in both. These may be set before it:
#
#   HOTCALL_EDL          the EDL; by default, the one here or one folder down that has the import
#   HOTCALL_ENCLAVE      how the enclave's variables begin; by default Enclave, as in Enclave_Name
#   HOTCALL_TRUSTED_DIR  where NAME_t.h and NAME_t.o are made; by default, beside the EDL
#   HOTCALL_GLUE_DIR     where the generated files go; by default, hotcall-glue
#   HOTCALL_GLUE_FLAGS   for `callfold runtime glue`, such as `-I DIR` or `--exclude ECALL`
#   HOTCALL_CALLFOLD     the command that runs callfold; by default, the one that installed this file

hotcall_prefix := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../..)
include $(hotcall_prefix)/share/hotcall/installed.mk

HOTCALL_CALLFOLD ?= $(hotcall_prefix)/share/hotcall/callfold
HOTCALL_ENCLAVE ?= Enclave
HOTCALL_GLUE_DIR ?= hotcall-glue
hotcall_importers = $(shell grep -Els 'from[[:space:]]*"hotcall$(2)\.edl"' /dev/null $(1))
ifndef HOTCALL_EDL
HOTCALL_EDL := $(call hotcall_importers,$(wildcard *.edl */*.edl),(_gate)?)
endif
hotcall_name := $(basename $(notdir $(HOTCALL_EDL)))
hotcall_glue := $(HOTCALL_GLUE_DIR)/$(hotcall_name)_hotcall
hotcall_glue_files := $(addprefix $(hotcall_glue),_t.c _t.h _u.h) \
    $(HOTCALL_GLUE_DIR)/$(hotcall_name)_gate_u.h

ifeq ($(MAKECMDGOALS),clean)

.PHONY: hotcall-clean
clean: hotcall-clean
hotcall-clean:
	@rm -f $(hotcall_glue_files) $(hotcall_glue)_t.o $(hotcall_glue)_t.a
	@rmdir $(HOTCALL_GLUE_DIR) 2>/dev/null || true

else

hotcall_has_enclave := $(and $($(HOTCALL_ENCLAVE)_Name),$($(HOTCALL_ENCLAVE)_C_Flags), \
    $($(HOTCALL_ENCLAVE)_Link_Flags))
hotcall_has_program := $(and $(App_Name),$(App_C_Flags)$(App_Cpp_Flags),$(App_Link_Flags))
ifeq ($(hotcall_has_enclave)$(hotcall_has_program),)
$(error hotcall.mk must come last in a Makefile that sets Enclave_Name, Enclave_C_Flags and \
    Enclave_Link_Flags, or App_Name, App_C_Flags and App_Link_Flags)
endif
ifeq ($(HOTCALL_EDL),)
$(error no EDL here has `from "hotcall.edl" import *;`: add that as the last import, or set HOTCALL_EDL)
endif
ifneq ($(words $(HOTCALL_EDL)),1)
$(error several EDLs import the runtime ($(HOTCALL_EDL)): set HOTCALL_EDL to one of them)
endif
ifeq ($(hotcall_backend),simulator)
ifneq ($(wildcard $(SGX_SDK)/bin/x64/sgx_sign),)
$(error the runtime was built for the embedded simulator: run \
    `SGX_SDK=$(SGX_SDK) callfold runtime install $(hotcall_prefix)`)
endif
endif
# One library without the enclave's LVI mitigations would undo them, and nothing else would tell.
ifneq ($(filter-out -B% $(hotcall_enclave_cflags),$(MITIGATION_CFLAGS)),)
$(error the runtime lacks the enclave's mitigations: run `SGX_SDK=$(SGX_SDK) callfold runtime \
    install $(hotcall_prefix) --enclave-cflags="$(strip $(MITIGATION_CFLAGS))"`)
endif

# The glue is brought up to date at each run of make, since no rule knows what the EDL imports.
# SGX_SDK is cleared since only this Makefile's SDK may count, whatever the environment has.
hotcall_search := $(filter -I%,$($(HOTCALL_ENCLAVE)_C_Flags) $(App_C_Flags) $(App_Cpp_Flags))
hotcall_generated := $(shell SGX_SDK= $(HOTCALL_CALLFOLD) runtime glue $(HOTCALL_EDL) --update \
    --trusted-dir $(HOTCALL_GLUE_DIR) --untrusted-dir $(HOTCALL_GLUE_DIR) $(HOTCALL_GLUE_FLAGS) \
    -I$(dir $(HOTCALL_EDL)) $(filter-out -I,$(hotcall_search)) \
    $(if $(SGX_SDK),-I$(SGX_SDK)/include) >&2 && echo yes)
ifneq ($(hotcall_generated),yes)
$(error `callfold runtime glue $(HOTCALL_EDL)` failed; HOTCALL_GLUE_FLAGS gives it more options)
endif

# The glue and sgx_edger8r's files must agree on every id, so new glue makes those files stale.
# Intel's rules alone can also leave an old NAME_t.o beside a new NAME_t.c.
hotcall_edger8r_files := $(wildcard $(addsuffix $(hotcall_name)_[tu].[cho],./ */))
$(hotcall_edger8r_files): $(hotcall_glue_files) $(HOTCALL_EDL)
override SGX_EDGER8R += --search-path $(hotcall_prefix)/include/hotcall

# These folders are searched last, so that none of the project's own headers is hidden.
hotcall_cflags := -idirafter $(hotcall_prefix)/include/hotcall -idirafter $(HOTCALL_GLUE_DIR)

ifneq ($(hotcall_has_program),)
# The glue includes NAME_u.h, which the program may find only because it lies beside the sources.
# A folder that has an -I is left out, since -idirafter would move it to the end of the search.
hotcall_app_dirs := $(filter-out $(abspath $(patsubst -I%,%,$(App_C_Flags) $(App_Cpp_Flags))), \
    $(abspath $(wildcard $(sort $(dir $(App_Cpp_Objects) $(App_C_Objects))))))
hotcall_app_cflags := $(hotcall_cflags) $(addprefix -idirafter ,$(hotcall_app_dirs))
App_C_Flags += $(hotcall_app_cflags)
App_Cpp_Flags += $(hotcall_app_cflags)
ifneq ($(call hotcall_importers,$(HOTCALL_EDL),_gate),)
App_Link_Flags += $(hotcall_prefix)/lib/libhotcall_gate.so -Wl,-rpath,$(hotcall_prefix)/lib
endif
App_Link_Flags += $(hotcall_prefix)/lib/libhotcall_untrusted.a -pthread
$(App_Cpp_Objects) $(App_C_Objects): $(hotcall_glue_files) $(hotcall_prefix)/lib/libhotcall_untrusted.a
endif

ifneq ($(hotcall_has_enclave),)
$(HOTCALL_ENCLAVE)_C_Flags += $(hotcall_cflags)
$(HOTCALL_ENCLAVE)_Cpp_Flags += $(hotcall_cflags)
# The runtime goes before the SDK's libraries, whose functions it needs. The thunks are an archive
# since a link rule may pass its prerequisites as well, and an object must not be linked twice.
hotcall_trusted := $(hotcall_glue)_t.a $(hotcall_prefix)/lib/libhotcall_trusted.a
hotcall_ldflags := $(hotcall_enclave_ldflags) -Wl,--start-group $(hotcall_trusted) -Wl,--end-group
ifeq ($(flavor $(HOTCALL_ENCLAVE)_Link_Flags),simple)
$(HOTCALL_ENCLAVE)_Link_Flags := $(hotcall_ldflags) $($(HOTCALL_ENCLAVE)_Link_Flags)
else
$(eval $(HOTCALL_ENCLAVE)_Link_Flags = $$(hotcall_ldflags) $(value $(HOTCALL_ENCLAVE)_Link_Flags))
endif
$($(HOTCALL_ENCLAVE)_Name): $(hotcall_trusted)

# The thunks include NAME_t.h, so they wait for NAME_t.o. That also rebuilds them whenever the
# enclave is rebuilt with other flags.
HOTCALL_TRUSTED_DIR ?= $(dir $(HOTCALL_EDL))
$(hotcall_glue)_t.a: $(hotcall_glue)_t.c $(hotcall_prefix)/lib/libhotcall_trusted.a \
    $(HOTCALL_TRUSTED_DIR:%/=%)/$(hotcall_name)_t.o
	@$(CC) $(SGX_COMMON_CFLAGS) $($(HOTCALL_ENCLAVE)_C_Flags) -iquote $(HOTCALL_TRUSTED_DIR) \
	    -O2 -w -c $< -o $(@:.a=.o)
	@rm -f $@ && $(AR) rcs $@ $(@:.a=.o)
	@echo "CC   <=  $<"
endif

endif
