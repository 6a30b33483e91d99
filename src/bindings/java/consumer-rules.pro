# What jni.c looks up by name.
-keepclasseswithmembernames class fusecl.* { native <methods>; }
-keep class fusecl.FuseclException { <init>(int, byte[]); }
-keep interface fusecl.Session$Progress { *; }
