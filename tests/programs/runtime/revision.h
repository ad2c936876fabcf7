/* What assign() does to the cache, after it has changed the table. */
enum revision { LEAVE, FORGET_KEY, FORGET_OLD_VALUE, CLEAR, WRITE_THROUGH };
