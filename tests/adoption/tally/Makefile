# This has the variables of an SGX project's usual Makefile, and builds on the embedded simulator.
SGX_EDGER8R := $(SIM_EDGER8R)
SGX_COMMON_CFLAGS := -g -Wall -Wextra -Wmissing-include-dirs -Werror

App_Name := app
App_C_Objects := App/main.o
App_C_Flags := -IInclude -IApp $(SIM_CFLAGS)
App_Link_Flags := $(SIM_APP_LDFLAGS)

Enclave_Name := enclave.so
Enclave_C_Objects := Enclave/tally.o
Enclave_C_Flags := -fPIC -fvisibility=hidden -IInclude -IEnclave $(SIM_CFLAGS)
Enclave_Link_Flags = -shared $(SIM_ENCLAVE_LDFLAGS) -o $@

.PHONY: all clean
all: $(App_Name) $(Enclave_Name)

App/Tally_u.h: $(SGX_EDGER8R) Enclave/Tally.edl
	cd App && $(SGX_EDGER8R) --untrusted ../Enclave/Tally.edl
App/Tally_u.c: App/Tally_u.h
App/%.o: App/%.c App/Tally_u.h
	$(CC) $(SGX_COMMON_CFLAGS) $(App_C_Flags) -c $< -o $@
$(App_Name): App/Tally_u.o $(App_C_Objects)
	$(CC) $^ -o $@ $(App_Link_Flags)

Enclave/Tally_t.h: $(SGX_EDGER8R) Enclave/Tally.edl
	cd Enclave && $(SGX_EDGER8R) --trusted Tally.edl
Enclave/Tally_t.c: Enclave/Tally_t.h
Enclave/Tally_t.o: Enclave/Tally_t.c
	$(CC) $(SGX_COMMON_CFLAGS) $(Enclave_C_Flags) -c $< -o $@
Enclave/%.o: Enclave/%.c Enclave/Tally_t.h
	$(CC) $(SGX_COMMON_CFLAGS) $(Enclave_C_Flags) -c $< -o $@
$(Enclave_Name): Enclave/Tally_t.o $(Enclave_C_Objects)
	$(CC) $^ $(Enclave_Link_Flags)

clean:
	rm -f $(App_Name) $(Enclave_Name) */*.o App/Tally_u.* Enclave/Tally_t.*
