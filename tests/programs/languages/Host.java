public class Host {
    static native void open();
    static native int get(int key);
    static native void put(int key, int value);

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        open();
        for (int key = 0; key < Integer.parseInt(arguments[1]); key++) {
            put(key, get(key) + 1);
        }
    }
}
