#include <algorithm>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "module.h"

using Keys = std::vector<int>;

__attribute__((noinline)) static void visit(const Keys &keys)
{
    std::for_each(keys.begin(), keys.end(), [](int key) { module_put(key, -key); }); // visits
}

__attribute__((noinline)) static bool search(const Keys &keys)
{
    auto is_last = [](int key) { return module_get(key) == -62; };
    return std::find_if(keys.begin(), keys.end(), is_last) != keys.end(); // searches
}

__attribute__((noinline)) static void order(Keys &keys)
{
    auto is_less = [](int left, int right) { return module_get(left) < -right; };
    std::sort(keys.begin(), keys.end(), is_less); // orders
}

__attribute__((noinline)) static void call_each(const Keys &keys,
                                                const std::function<int(int)> &call)
{
    for (int key : keys) { // calls each
        call(key);
    }
}

__attribute__((noinline)) static void pair_up(const Keys &keys)
{
    std::for_each(keys.begin(), keys.end() - 55, [&](int key) { // pairs up
        module_put(key, key);
        std::for_each(keys.begin(), keys.end(), [](int other) { module_get(other); }); // pairs with
    });
}

int main(int argc, char **argv)
{
    module_open(argv[argc - 1]);
    Keys keys(63);
    std::iota(keys.begin(), keys.end(), 0);
    visit(keys);
    bool is_found = search(keys);
    order(keys);
    std::thread(call_each, keys, [](int key) { return module_get(key) + 1; }).join();
    pair_up(keys);
    return !is_found;
}
