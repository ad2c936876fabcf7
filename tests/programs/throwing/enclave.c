#include "throwing_t.h"

int ask(int question)
{
    int answer = 0;
    host_answer(&answer, question);
    return answer;
}
