#include <stdexcept>
#include <string>
#include <vector>

#include "objects_t.h"

static std::vector<std::string> words;

// Returns the length of all words so far. An empty word is refused by an exception.
size_t append(const char *word)
{
    try {
        if (!*word) {
            throw std::invalid_argument("empty");
        }
        words.emplace_back(word);
    } catch (const std::invalid_argument &) {
    }
    size_t length = 0;
    for (const auto &each : words) {
        length += std::string(each.c_str()).size();
    }
    return length;
}
