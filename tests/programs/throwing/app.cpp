/* Throws inside an OCall. With an argument, the exception also passes out through the ECall. */
#include <stdexcept>

#include "../host.h"
#include "throwing_u.h"

int host_answer(int question)
{
    try {
        throw std::runtime_error("inside");
    } catch (const std::runtime_error &) {
        if (question < 0) {
            throw;
        }
    }
    return 2 * question;
}

namespace quiz
{
class Host
{
    sgx_enclave_id_t eid = open_enclave();

  public:
    __attribute__((noinline)) int put(int question) const
    {
        int answer = 0;
        OK(ask(eid, &answer, question));
        return answer;
    }
};
} // namespace quiz

int main(int argc, char **)
{
    try {
        show("first", quiz::Host().put(argc > 1 ? -1 : 1));
    } catch (const std::runtime_error &) {
        show("caught", 1);
    }
    show("second", quiz::Host().put(21));
    return 0;
}
