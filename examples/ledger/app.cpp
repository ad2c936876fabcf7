// A bank's month: it opens accounts, posts each day's payments, and prints a statement.
#include <cinttypes>
#include <cstdio>
#include <string>
#include <vector>

#include "../common/host.h"
#include "ledger_u.h"

namespace
{

constexpr uint32_t BRANCHES = 3;
constexpr uint32_t CUSTOMERS = 40;
constexpr uint32_t DAYS = 10;

struct Customer {
    uint32_t account;
    uint32_t branch;
};

struct Payment {
    uint32_t account;
    int64_t cents;
};

class Bank
{
  public:
    explicit Bank(sgx_enclave_id_t enclave) : eid(enclave)
    {
    }

    void open_account(const std::string &owner, uint32_t branch)
    {
        uint32_t account = 0;
        check(ledger_open(eid, &account, owner.c_str(), branch));
        customers.push_back({account, branch});
    }

    void set_fee(uint32_t branch, int64_t cents) const
    {
        check(ledger_set_fee(eid, branch, cents));
    }

    // Returns one payment for each customer, less the fee of the customer's branch.
    std::vector<Payment> payments_of(uint32_t day) const
    {
        std::vector<Payment> payments;
        for (const Customer &customer : customers) {
            int64_t fee = 0;
            check(ledger_fee(eid, &fee, customer.branch));
            payments.push_back({customer.account, int64_t{100} * day * customer.account - fee});
        }
        return payments;
    }

    void post(uint32_t day, const std::vector<Payment> &payments) const
    {
        for (const Payment &payment : payments) {
            check(ledger_post(eid, payment.account, day, payment.cents));
        }
    }

    void print_statement(uint32_t day) const
    {
        int64_t cents = 0;
        uint64_t entries = 0;
        for (const Customer &customer : customers) {
            int64_t balance = 0;
            uint64_t count = 0;
            check(ledger_balance(eid, &balance, customer.account));
            check(ledger_entries(eid, &count, customer.account));
            cents += balance;
            entries += count;
        }
        printf("day %2" PRIu32 ": %3" PRIu64 " entries, %" PRId64 " cents\n", day, entries, cents);
    }

  private:
    sgx_enclave_id_t eid;
    std::vector<Customer> customers;
};

} // namespace

int main(int argc, char **argv)
{
    if (argc != 2) {
        errx(2, "usage: app ENCLAVE");
    }
    const sgx_enclave_id_t eid = open_enclave(argv[1]);
    Bank bank(eid);
    for (uint32_t customer = 0; customer < CUSTOMERS; customer++) {
        bank.open_account("customer " + std::to_string(customer), customer % BRANCHES);
    }
    for (uint32_t day = 0; day < DAYS; day++) {
        bank.set_fee(day % BRANCHES, day);
        bank.post(day, bank.payments_of(day));
        bank.print_statement(day);
    }
    check(sgx_destroy_enclave(eid));
    return 0;
}
