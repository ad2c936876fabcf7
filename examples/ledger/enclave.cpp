// The accounts and the fees, in standard containers.
#include <map>
#include <numeric>
#include <string>
#include <unordered_map>
#include <vector>

#include "ledger_t.h"

namespace
{

constexpr uint32_t DAYS_IN_MONTH = 31;

struct Account {
    std::string owner;
    uint32_t branch;
    std::vector<int64_t> cents_by_day;
    uint64_t entries;
};

std::map<uint32_t, Account> accounts;
std::unordered_map<uint32_t, int64_t> fees;

} // namespace

uint32_t ledger_open(const char *owner, uint32_t branch)
{
    const auto number = static_cast<uint32_t>(accounts.size() + 1);
    accounts.emplace(number, Account{owner, branch, std::vector<int64_t>(DAYS_IN_MONTH), 0});
    return number;
}

void ledger_post(uint32_t account, uint32_t day, int64_t cents)
{
    const auto found = accounts.find(account);
    if (found != accounts.end() && day < DAYS_IN_MONTH) {
        found->second.cents_by_day[day] += cents;
        found->second.entries++;
    }
}

int64_t ledger_balance(uint32_t account)
{
    const auto found = accounts.find(account);
    if (found == accounts.end()) {
        return 0;
    }
    const auto &cents = found->second.cents_by_day;
    return std::accumulate(cents.begin(), cents.end(), int64_t{0});
}

uint64_t ledger_entries(uint32_t account)
{
    const auto found = accounts.find(account);
    return found == accounts.end() ? 0 : found->second.entries;
}

void ledger_set_fee(uint32_t branch, int64_t cents)
{
    fees[branch] = cents;
}

int64_t ledger_fee(uint32_t branch)
{
    const auto found = fees.find(branch);
    return found == fees.end() ? 0 : found->second;
}
