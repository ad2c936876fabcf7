/* A loop in a method of a class template, behind an operator and a lambda. */
#include "../host.h"
#include "classes_u.h"

namespace store
{

template <typename Key> class Table
{
  public:
    explicit Table(sgx_enclave_id_t id) : eid(id)
    {
    }

    void operator+=(Key key) const
    {
        OK(put(eid, key));
    }

    __attribute__((noinline)) void fill(Key n) const
    {
        int first = 0;
        auto add = [&](Key key) { *this += first + key; };
        OK(size(eid, &first));
        for (Key key = 0; key < n; key++) { /* fill: loop */
            add(key);
        }
    }

  private:
    sgx_enclave_id_t eid;
};

} // namespace store

int main(int argc, char **argv)
{
    const store::Table<int> table(open_enclave());
    for (int arg = 1; arg < argc; arg++) {
        table.fill(static_cast<int>(strtol(argv[arg], nullptr, 10)));
        usleep(3000);
    }
    return 0;
}
