/* Stand-ins for the functions of the C++ libraries that move pointers and are not templates. They
 * are analysed and never run. Each reads and writes the members that the real function may, and
 * puts there every pointer that the real one may. */
#include <stdbool.h>

/* The analysis takes both ways of every test, so this need not be defined anywhere. */
int rand(void) __asm__("abs");

/* libstdc++'s std::_Rb_tree_node_base */
struct tree_node {
    int color;
    struct tree_node *parent, *left, *right;
};

static struct tree_node *any_tree_node(struct tree_node *node)
{
    while (node->color) {
        node = rand() ? node->parent : rand() ? node->left : node->right;
    }
    return node;
}

static void relink(struct tree_node *root, struct tree_node *added)
{
    struct tree_node *changed = rand() ? any_tree_node(root) : added;
    struct tree_node *linked = rand() ? any_tree_node(root) : added;
    changed->color = 0;
    changed->parent = changed->left = changed->right = linked;
}

#define TREE_STEP(name, mangled)                                                                   \
    struct tree_node *name(struct tree_node *node) __asm__(mangled);                               \
    struct tree_node *name(struct tree_node *node)                                                 \
    {                                                                                              \
        return any_tree_node(node);                                                                \
    }

TREE_STEP(tree_next, "_ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base")
TREE_STEP(tree_next_const, "_ZSt18_Rb_tree_incrementPKSt18_Rb_tree_node_base")
TREE_STEP(tree_previous, "_ZSt18_Rb_tree_decrementPSt18_Rb_tree_node_base")
TREE_STEP(tree_previous_const, "_ZSt18_Rb_tree_decrementPKSt18_Rb_tree_node_base")

void tree_insert(bool is_left, struct tree_node *added, struct tree_node *parent,
                 struct tree_node *header) __asm__("_ZSt29_Rb_tree_insert_and_rebalancebPSt18_Rb_"
                                                   "tree_node_baseS0_RS_");
void tree_insert(bool is_left, struct tree_node *added, struct tree_node *parent,
                 struct tree_node *header)
{
    relink(is_left ? parent : header, added);
}

struct tree_node *
tree_erase(struct tree_node *erased,
           struct tree_node *header) __asm__("_ZSt28_Rb_tree_rebalance_for_erasePSt18_Rb_tree_node_"
                                             "baseRS_");
struct tree_node *tree_erase(struct tree_node *erased, struct tree_node *header)
{
    relink(header, erased);
    return erased;
}

/* libstdc++'s std::__detail::_List_node_base */
struct list_node {
    struct list_node *next, *previous;
};

void list_hook(struct list_node *added,
               struct list_node *next) __asm__("_ZNSt8__detail15_List_node_base7_M_hookEPS0_");
void list_hook(struct list_node *added, struct list_node *next)
{
    added->next = next;
    added->previous = next->previous;
    next->previous->next = added;
    next->previous = added;
}

void list_unhook(struct list_node *node) __asm__("_ZNSt8__detail15_List_node_base9_M_unhookEv");
void list_unhook(struct list_node *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
}
