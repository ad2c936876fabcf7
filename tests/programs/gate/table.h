/* The table's functions, which the enclave has and the program repeats to check it. */
#include <stddef.h>
#include <stdint.h>

enum { ROWS = 5, COLUMNS = 40 };

static unsigned char cells[ROWS][COLUMNS];

int64_t NAME(cell_get)(uint32_t row, uint32_t column)
{
    return cells[row][column];
}

int16_t NAME(row_sum)(uint32_t row)
{
    int sum = 0;
    for (int column = 0; column < COLUMNS; column++) {
        sum -= cells[row][column];
    }
    return (int16_t)sum;
}

int64_t NAME(row_copy)(uint32_t row, void *bytes, size_t size)
{
    for (size_t i = 0; bytes && i < size && 4 * i < 5 * (size_t)COLUMNS; i++) {
        ((unsigned char *)bytes)[i] = cells[row][i % COLUMNS];
    }
    return (int64_t)size;
}

int64_t NAME(cell_find)(const char *digits)
{
    int value = 0;
    while (*digits) {
        value = 10 * value + *digits++ - '0';
    }
    for (int row = 0; row < ROWS; row++) {
        if (cells[row][0] == value) {
            return row;
        }
    }
    return -1;
}

void NAME(cell_set)(uint32_t row, uint32_t column, int64_t value)
{
    cells[row][column] = (unsigned char)value;
}

void NAME(row_fill)(uint32_t row, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size && i < COLUMNS; i++) {
        cells[row][i] = ((const unsigned char *)bytes)[i];
    }
}

void NAME(table_shift)(void)
{
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        cells[i / COLUMNS][i % COLUMNS] = (cells[i / COLUMNS][i % COLUMNS] + 1) % 4;
    }
}

void NAME(cells_pick)(uint32_t row, const uint8_t *columns, size_t n, uint32_t *sum)
{
    *sum = 0;
    for (size_t i = 0; i < n; i++) {
        *sum += cells[row][columns[i]];
    }
}
