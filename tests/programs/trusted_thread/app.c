#include "../host.h"
#include "trusted_thread_u.h"

void host_emit(int value)
{
    REQUIRE(value >= 0);
}

int main(void)
{
    int failed = 1;
    OK(count_on_a_thread(open_enclave(), &failed));
    return failed;
}
