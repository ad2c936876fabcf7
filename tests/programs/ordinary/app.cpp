/* Loops in ordinary C++, and the ways in which each could mislead a graph. */
#include <array>
#include <iostream>
#include <list>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "cases.h"

#pragma GCC diagnostic ignored "-Wc++17-extensions"
#pragma GCC diagnostic ignored "-Wc++20-extensions"

static std::vector<int> numbers(int n)
{
    std::vector<int> found;
    for (int i = 0; i < n; i++) {
        found.push_back(i * 3 + salt);
    }
    return found;
}

static std::vector<std::string> words(int n)
{
    std::vector<std::string> found;
    for (int i = 0; i < n; i++) {
        found.push_back(std::string(i % (9 + 20 * salt), 'w') + std::to_string(i));
    }
    return found;
}

class Store
{
  public:
    explicit Store(int n) : id_(eid), keys_(numbers(n)), names_(words(n))
    {
    }

    long loops_in_its_class()
    {
        for (size_t i = 0; i < keys_.size(); i++) {
            total_ += store(keys_[i]);
        }
        return total_;
    }
    long loops_outside_its_class();
    long changes_its_member();
    long hides_a_global();
    int store(int value) const
    {
        int r = 0;
        if (put(id_, &r, value) != SGX_SUCCESS) {
            std::cerr << "put failed" << std::endl;
            exit(1);
        }
        return r;
    }
    int store_name(const std::string &name)
    {
        int r = 0;
        add_text(id_, &r, name.c_str());
        return r;
    }
    int key(int i) const
    {
        return keys_[i];
    }
    int store_own(int i)
    {
        return store(keys_[i]);
    }

  private:
    sgx_enclave_id_t id_;
    std::vector<int> keys_;
    std::vector<std::string> names_;
    long total_ = 0;
    int salt = 40;
};

long Store::loops_outside_its_class()
{
    for (const auto &name : names_) {
        total_ += store_name(name);
    }
    return total_;
}

long Store::changes_its_member()
{
    for (int key : keys_) {
        total_ = store(key + (int)total_);
    }
    return total_;
}

static int salted(int value)
{
    int r = 0;
    put(eid, &r, value + salt);
    return r;
}

long Store::hides_a_global()
{
    for (int key : keys_) {
        total_ += salted(key + salt);
    }
    return total_;
}

static long loops_in_its_class(int n)
{
    long sum = 0;
    int r = 0;
    sum = Store(n).loops_in_its_class();
    return sum + r;
}

static long loops_outside_its_class(int n)
{
    long sum = 0;
    int r = 0;
    sum = Store(n).loops_outside_its_class();
    return sum + r;
}

static long changes_its_member(int n)
{
    long sum = 0;
    int r = 0;
    sum = Store(n).changes_its_member();
    return sum + r;
}

static long hides_a_global(int n)
{
    long sum = 0;
    int r = 0;
    sum = Store(n).hides_a_global();
    return sum + r;
}

static long calls_methods(int n)
{
    long sum = 0;
    int r = 0;
    Store store(n);
    for (int i = 0; i < n; i++) {
        sum += store.store(store.key(i));
    }
    return sum + r;
}

static long needs_a_private_member(int n)
{
    long sum = 0;
    int r = 0;
    Store store(n);
    for (int i = 0; i < n; i++) {
        sum += store.store_own(i);
    }
    return sum + r;
}

struct Sink {
    virtual ~Sink() = default;
    virtual int take(int value)
    {
        int r = 0;
        put(eid, &r, value);
        return r;
    }
};

struct OtherSink : Sink {
    int take(int value) override
    {
        int r = 0;
        mix(eid, &r, value);
        return r;
    }
};

static long calls_a_virtual_method(int n)
{
    long sum = 0;
    int r = 0;
    Sink plain;
    OtherSink other;
    Sink *sink = salt ? &other : &plain;
    for (int i = 0; i < n; i++) {
        sum += sink->take(i);
    }
    return sum + r;
}

struct Guard {
    int value;
    ~Guard()
    {
        if (salt) {
            mix(eid, nullptr, value);
        }
    }
};

static long has_a_destructor(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        Guard guard{i};
        put(eid, &r, i);
    }
    return sum + r;
}

static int conversions;
struct Counted {
    operator int() const
    {
        return ++conversions;
    }
    int operator[](int i) const
    {
        return i + ++conversions;
    }
};

static long has_a_conversion(int n)
{
    long sum = 0;
    int r = 0;
    Counted counted;
    for (int i = 0; i < n; i++) {
        put(eid, &r, counted);
    }
    return sum + r;
}

static long has_an_operator(int n)
{
    long sum = 0;
    int r = 0;
    Counted counted;
    for (int i = 0; i < n; i++) {
        put(eid, &r, counted[i]);
    }
    return sum + r;
}

static long converts_its_elements(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<Counted> all(n);
    for (int value : all) {
        put(eid, &r, value);
    }
    return sum + r;
}

static long throws(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        put(eid, &r, i);
        if (salt < 0) {
            throw r;
        }
    }
    return sum + r;
}

static long may_throw_at(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<int> keys = numbers(n);
    for (int i = 0; i < n; i++) {
        put(eid, &r, keys.at(i));
    }
    return sum + r;
}

static void store_into(int &result, const int &value)
{
    put(eid, &result, value);
}
static void advance(int &value, int by)
{
    value += by;
}

static long passes_references(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        int key = i;
        advance(key, salt);
        store_into(r, i);
        sum += r + key;
    }
    return sum + r;
}

static long changes_by_reference(int n)
{
    long sum = 0;
    int r = 0;
    int key = 0;
    for (int i = 0; i < n; i++) {
        put(eid, &r, key);
        advance(key, r & 1);
    }
    return sum + r;
}

static long has_an_alias(int n)
{
    long sum = 0;
    int r = 0;
    int key = 0;
    int &alias = key;
    for (int i = 0; i < n; i++) {
        put(eid, &r, key);
        alias = r;
    }
    return sum + r;
}

static int counter;
static int &the_counter()
{
    return counter;
}

static long has_a_returned_alias(int n)
{
    long sum = 0;
    int r = 0;
    int &alias = the_counter();
    for (int i = 0; i < n; i++) {
        put(eid, &r, counter);
        alias = r;
    }
    return sum + r;
}

static long binds_a_temporary(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        int narrow = i;
        const long &wide = narrow;
        narrow = salt;
        put(eid, &r, (int)wide + narrow);
    }
    return sum + r;
}

struct Item {
    int key;
    int row[2];
};

static long binds_a_structure(int n)
{
    long sum = 0;
    int r = 0;
    Item item = {1, {2, 3}};
    auto &[key, row] = item;
    int *alias = &key;
    for (int i = 0; i < n; i++) {
        put(eid, &r, item.key);
        *alias = r;
    }
    return sum + r;
}

static long ranges_over_an_array(int n)
{
    long sum = 0;
    int r = 0;
    int keys[40];
    for (int &key : keys) {
        key = r++ * n + salt;
    }
    for (int key : keys) {
        put(eid, &r, key);
        sum += r;
    }
    return sum + r;
}

static long ranges_over_a_std_array(int n)
{
    long sum = 0;
    int r = 0;
    std::array<int, 40> keys;
    for (int &key : keys) {
        key = r++ * n + salt;
    }
    for (const int &key : keys) {
        put(eid, &r, key);
        sum += r;
    }
    return sum + r;
}

static long indexes_a_std_array(int n)
{
    long sum = 0;
    int r = 0;
    std::array<int, 40> keys = {n, salt};
    for (size_t i = 0; i < keys.size(); i++) {
        put(eid, &r, keys[i]);
        sum += r;
    }
    return sum + r;
}

static long collects_results(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<int> keys = numbers(n), results;
    for (const auto &key : keys) {
        put(eid, &r, key);
        results.push_back(r);
        std::cout << key << ' ' << r << std::endl;
    }
    sum = results.back();
    return sum + r;
}

static long ranges_over_structs(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<Item> items;
    for (int i = 0; i < n; i++) {
        items.push_back({i, {salt, i}});
    }
    for (Item item : items) {
        add_row(eid, &r, item.row, 1 + item.key % 2);
        sum += r;
    }
    return sum + r;
}

static long grows_its_vector(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<int> keys = numbers(n);
    for (size_t i = 0; i < keys.size(); i++) {
        put(eid, &r, keys[i]);
        if (salt && r % 4 == 0) {
            keys.push_back(r);
        }
    }
    return sum + r;
}

static long writes_the_next_element(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<int> keys = numbers(n);
    for (int key : keys) {
        put(eid, &r, key);
        keys[r % n] = r;
    }
    return sum + r;
}

static long writes_through_data(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<int> keys = numbers(n);
    int *all = keys.data();
    for (int key : keys) {
        put(eid, &r, key);
        all[r % n] = r;
    }
    return sum + r;
}

static long ranges_over_a_list(int n)
{
    long sum = 0;
    int r = 0;
    std::list<int> keys(n, salt);
    for (int key : keys) {
        put(eid, &r, key);
    }
    return sum + r;
}

static long has_an_init_statement(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<int> keys = numbers(n);
    for (counter++; int key : keys) {
        put(eid, &r, key);
    }
    sum = counter;
    return sum + r;
}

static long copies_its_strings(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<std::string> names = words(n);
    for (std::string name : names) {
        add(eid, &r, name.data(), name.size());
        sum += r;
    }
    return sum + r;
}

static long builds_its_strings(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        std::string key = "a rather long key, number " + std::to_string(i + salt);
        add_text(eid, &r, key.c_str());
        sum += r;
    }
    return sum + r;
}

static std::string key_of(int i)
{
    return "key " + std::to_string(i * salt);
}

static long keeps_a_temporary_string(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        const std::string &key = key_of(i);
        add_text(eid, &r, key.c_str());
    }
    return sum + r;
}

static long points_into_its_string(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        std::string key = key_of(i);
        const char *text = key.c_str();
        add_text(eid, &r, text);
        sum += r;
    }
    return sum + r;
}

static long edits_the_next_string(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<std::string> names = words(n);
    for (const auto &name : names) {
        add_text(eid, &r, name.c_str());
        names[r % n][0] = 'x';
    }
    return sum + r;
}

static long appends_to_its_string(int n)
{
    long sum = 0;
    int r = 0;
    std::string key;
    for (int i = 0; i < n; i++) {
        key += "x";
        add_text(eid, &r, key.c_str());
    }
    return sum + r;
}

static long nests_ranges(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<std::vector<int>> rows(n, numbers(4 + salt));
    for (const auto &row : rows) {
        for (int key : row) {
            put(eid, &r, key);
            sum += r;
        }
    }
    return sum + r;
}

enum class Kind : char { PUT, MIX, NONE };

static long switches_on_a_scoped_enum(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<Kind> kinds;
    for (int i = 0; i < n; i++) {
        kinds.push_back(Kind(i % (2 + salt) % 3));
    }
    for (Kind kind : kinds) {
        switch (kind) {
        case Kind::PUT:
            put(eid, &r, 1);
            break;
        case Kind::MIX:
            mix(eid, &r, 2);
            break;
        case Kind::NONE:
            break;
        }
        sum += r;
    }
    return sum + r;
}

static long switches_after_an_init(int n)
{
    long sum = 0;
    int r = 0;
    for (int i = 0; i < n; i++) {
        switch (counter++; i % 2) {
        case 0:
            put(eid, &r, counter);
            break;
        default:
            put(eid, &r, i);
        }
    }
    return sum + r;
}

struct Base {
    int key = 1;
    int store()
    {
        int r = 0;
        put(eid, &r, key);
        return r;
    }
};

struct Derived : Base {
    int key = 2;
};

static long has_a_hidden_member(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<Derived> all(n);
    for (auto &each : all) {
        sum += each.store();
    }
    return sum + r;
}

static long names_a_hidden_member(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<Derived> all(n);
    for (auto &each : all) {
        put(eid, &r, each.Base::key);
    }
    return sum + r;
}

struct Usage {
    int first, uses;
};

static std::unordered_map<std::string, Usage> usages(int n)
{
    std::unordered_map<std::string, Usage> found;
    for (const auto &word : words(n)) {
        found[word] = {(int)found.size(), (int)word.size() + salt};
    }
    return found;
}

static long looks_up_its_words(int n)
{
    long sum = 0;
    int r = 0;
    std::vector<std::string> all = words(n);
    std::unordered_map<std::string, Usage> seen = usages(n);
    for (const auto &word : all) {
        Usage &usage = seen[word];
        if (usage.first % 3) {
            add_row(eid, &r, &usage.uses, 1);
            sum += r;
        }
    }
    return sum;
}

static long looks_up_a_built_key(int n)
{
    long sum = 0;
    int r = 0;
    std::map<std::string, std::string> names;
    for (int i = 0; i < n; i++) {
        names["key" + std::to_string(i)] = std::to_string(i * salt);
    }
    for (int i = 0; i < n; i++) {
        std::string key = "key" + std::to_string(i);
        add_text(eid, &r, names[key].c_str());
        sum += r;
    }
    return sum;
}

/* With a salt, the key 20 is missing. The `break` keeps the later missing keys out of the map. */
static long misses_a_key(int n)
{
    long sum = 0;
    int r = 0;
    std::map<int, int> values;
    for (int i = 0; i < (salt ? 20 : n); i++) {
        values[i] = i + 7;
    }
    for (int i = 0; i < n; i++) {
        put(eid, &r, values[i]);
        sum += r;
        if (i == 40) {
            break;
        }
    }
    return sum + (long)values.size();
}

static long counts_in_its_map(int n)
{
    long sum = 0;
    int r = 0;
    std::map<int, Usage> seen;
    for (int i = 0; i < n; i++) {
        int key = salt ? i % 5 : i;
        add_row(eid, &r, &seen[key].uses, 1);
        seen[key].uses++;
        sum += r;
    }
    return sum;
}

static const struct named_case cases[] = {
    {"loops_in_its_class", loops_in_its_class},
    {"loops_outside_its_class", loops_outside_its_class},
    {"changes_its_member", changes_its_member},
    {"hides_a_global", hides_a_global},
    {"calls_methods", calls_methods},
    {"needs_a_private_member", needs_a_private_member},
    {"calls_a_virtual_method", calls_a_virtual_method},
    {"has_a_destructor", has_a_destructor},
    {"has_a_conversion", has_a_conversion},
    {"has_an_operator", has_an_operator},
    {"converts_its_elements", converts_its_elements},
    {"throws", throws},
    {"may_throw_at", may_throw_at},
    {"passes_references", passes_references},
    {"changes_by_reference", changes_by_reference},
    {"has_an_alias", has_an_alias},
    {"has_a_returned_alias", has_a_returned_alias},
    {"binds_a_temporary", binds_a_temporary},
    {"binds_a_structure", binds_a_structure},
    {"ranges_over_an_array", ranges_over_an_array},
    {"ranges_over_a_std_array", ranges_over_a_std_array},
    {"indexes_a_std_array", indexes_a_std_array},
    {"collects_results", collects_results},
    {"ranges_over_structs", ranges_over_structs},
    {"grows_its_vector", grows_its_vector},
    {"writes_the_next_element", writes_the_next_element},
    {"writes_through_data", writes_through_data},
    {"ranges_over_a_list", ranges_over_a_list},
    {"has_an_init_statement", has_an_init_statement},
    {"copies_its_strings", copies_its_strings},
    {"builds_its_strings", builds_its_strings},
    {"keeps_a_temporary_string", keeps_a_temporary_string},
    {"points_into_its_string", points_into_its_string},
    {"edits_the_next_string", edits_the_next_string},
    {"appends_to_its_string", appends_to_its_string},
    {"nests_ranges", nests_ranges},
    {"switches_on_a_scoped_enum", switches_on_a_scoped_enum},
    {"switches_after_an_init", switches_after_an_init},
    {"has_a_hidden_member", has_a_hidden_member},
    {"names_a_hidden_member", names_a_hidden_member},
    {"looks_up_its_words", looks_up_its_words},
    {"looks_up_a_built_key", looks_up_a_built_key},
    {"misses_a_key", misses_a_key},
    {"counts_in_its_map", counts_in_its_map},
    {NULL, NULL},
};

int main(int argc, char **argv)
{
    return argc < 4 ? 2 : run_cases(cases, argv);
}
